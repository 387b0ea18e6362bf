//! Takes a `bwrap` command apart, and puts it together again.

use crate::platform::linux::argument_file;
use std::ffi::OsString;

/// The options, by how many values they take.
const OPTIONS: [&str; 4] = [
    "--help --version --level-prefix --unshare-all --share-net --unshare-user --unshare-user-try --unshare-ipc \
     --unshare-pid --unshare-net --unshare-uts --unshare-cgroup --unshare-cgroup-try --disable-userns \
     --assert-userns-disabled --clearenv --new-session --die-with-parent --as-pid-1 --not-a-security-boundary",
    "--args --argv0 --userns --userns2 --pidns --uid --gid --hostname --chdir --unsetenv --lock-file --sync-fd \
     --remount-ro --overlay-src --tmp-overlay --ro-overlay --exec-label --file-label --proc --dev --tmpfs --mqueue --dir \
     --seccomp --add-seccomp-fd --block-fd --userns-block-fd --info-fd --json-status-fd --cap-add --cap-drop --perms \
     --size",
    "--setenv --bind --bind-try --dev-bind --dev-bind-try --ro-bind --ro-bind-try --bind-fd --ro-bind-fd --file \
     --bind-data --ro-bind-data --symlink --chmod",
    "--overlay",
];

pub struct BwrapOption {
    pub name: &'static str,
    pub values: Vec<OsString>,
}

impl BwrapOption {
    pub fn new(name: &'static str, values: impl Into<Vec<OsString>>) -> Self {
        Self { name, values: values.into() }
    }
}

pub struct BwrapCommand {
    /// With those that `--args` brings in their places.
    pub options: Vec<BwrapOption>,
    /// The descriptors that `--args` names.
    argument_files: Vec<i32>,
    pub app: Vec<OsString>,
}

type ReadArguments = dyn Fn(i32) -> Option<Vec<OsString>>;

impl BwrapCommand {
    /// The error is an option that is unknown or lacks its values.
    pub fn parse(words: &[OsString], read: &ReadArguments) -> Result<Self, OsString> {
        let mut command = Self { options: Vec::new(), argument_files: Vec::new(), app: Vec::new() };
        command.app = command.take_options(words, Some(read))?.to_vec();
        Ok(command)
    }

    /// Gives the words after the options. `--args` cannot be nested.
    fn take_options<'a>(
        &mut self,
        mut words: &'a [OsString],
        read: Option<&ReadArguments>,
    ) -> Result<&'a [OsString], OsString> {
        while let Some(word) = words.first().filter(|word| word.as_encoded_bytes().starts_with(b"-")) {
            words = &words[1..];
            if word == "--" {
                break;
            }
            let named =
                |(count, names): (usize, &&'static str)| Some((names.split(' ').find(|it| word == *it)?, count));
            let (name, count) = OPTIONS.iter().enumerate().find_map(named).ok_or(word)?;
            let values = words.split_off(..count).ok_or(word)?;
            if name == "--args" {
                let descriptor = values[0].to_str().and_then(|number| number.parse().ok()).ok_or(word)?;
                self.take_options(&read.and_then(|read| read(descriptor)).ok_or(word)?, None)?;
                self.argument_files.push(descriptor);
            } else {
                self.options.push(BwrapOption::new(name, values));
            }
        }
        Ok(words)
    }

    /// The command's words. If it used `--args`, the options stay out of `ps`: they replace the first such file.
    pub fn words(self, program: &OsString) -> Option<Vec<OsString>> {
        let spelled = |option: BwrapOption| std::iter::once(option.name.into()).chain(option.values);
        let mut options: Vec<OsString> = self.options.into_iter().flat_map(spelled).collect();
        if let [first, others @ ..] = &self.argument_files[..] {
            argument_file::replace(*first, &options, others).ok()?;
            options = vec!["--args".into(), first.to_string().into()];
        }
        Some([vec![program.clone()], options, vec!["--".into()], self.app].concat())
    }
}
