//! Keeps secrets, and the names of the user and the machine, out of what `doctor` prints.

use clreplay_format::Text;

/// Variables that steer a worker, though a trace does not record them.
const SEARCH_VARIABLES: [&str; 6] =
    ["LD_LIBRARY_PATH", "LD_PRELOAD", "VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES", "CLVK_CONFIG_FILE"];

/// Variables are chosen by how their names begin, so anybody's can be among them. One with such a part is not shown.
const SECRET_NAME_PARTS: [&str; 8] = ["KEY", "TOKEN", "SECRET", "PASS", "AUTH", "CREDENTIAL", "LICENSE", "REMOTE"];

/// The variables, each as `NAME=value`, with those that say where libraries are.
pub(super) fn shown_variables(opencl_variables: &[(Text, Text)]) -> Vec<String> {
    let set = |name: &str| Some((Text::from(name), Text(std::env::var_os(name)?.into_encoded_bytes())));
    let all = opencl_variables.iter().cloned().chain(SEARCH_VARIABLES.into_iter().filter_map(set));
    all.map(|(name, value)| shown_variable(&name.lossy(), &value.lossy())).collect()
}

fn shown_variable(name: &str, value: &str) -> String {
    let is_switch = value.len() <= 1;
    let has_secret_name = SECRET_NAME_PARTS.iter().any(|part| name.to_uppercase().contains(part));
    let is_secret = !is_switch && has_secret_name || value.contains("://");
    format!("{name}={}", if is_secret { "(not shown)" } else { value })
}

pub(super) struct Privacy {
    /// Each name with what replaces it, longest first, so that a home folder goes before the user's name in it.
    replacements: Vec<(String, &'static str)>,
}

impl Privacy {
    /// `identity` holds the user's home folders and names, and the machine's name.
    pub fn new(identity: &[Text]) -> Self {
        let names = identity.iter().map(|name| name.lossy().trim_end_matches('/').to_owned());
        let replaced = |name: String| if name.contains(['/', '\\']) { (name, "~") } else { (name, "NAME") };
        let mut replacements: Vec<_> = names.filter(|name| name.len() > 1).map(replaced).collect();
        replacements.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        Self { replacements }
    }

    /// A name is replaced only where it is a whole word, since a user may be called `lib` or `al`.
    pub fn without_names(&self, text: &str) -> String {
        self.replacements.iter().fold(text.to_owned(), |text, (name, replacement)| {
            let (mut kept, mut rest) = (String::new(), &text[..]);
            while let Some((before, after)) = split_at_name(rest, name) {
                kept += before;
                let is_in_word = kept.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
                kept += if is_in_word { &rest[before.len()..][..name.len()] } else { replacement };
                rest = after;
            }
            kept + rest
        })
    }
}

/// A path with a drive is found in any letter case.
fn split_at_name<'a>(text: &'a str, name: &str) -> Option<(&'a str, &'a str)> {
    let has_drive = name.as_bytes().get(1) == Some(&b':');
    let at = if has_drive { text.to_ascii_lowercase().find(&name.to_ascii_lowercase()) } else { text.find(name) }?;
    Some((&text[..at], &text[at + name.len()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_where_they_are_whole_words() {
        let privacy = Privacy::new(&["al", "/home/al/", "/", ""].map(Text::from));
        let text = "/home/al/lib:/home/alice:/scratch/al/local";
        assert_eq!(privacy.without_names(text), "~/lib:/home/alice:/scratch/NAME/local");
        let privacy = Privacy::new(&["al", r"C:\Users\Al"].map(Text::from));
        assert_eq!(privacy.without_names(r"c:\users\AL\a.dll;C:\Users\ALICE"), r"~\a.dll;C:\Users\ALICE");
    }

    #[test]
    fn a_value_that_may_be_secret_is_left_out() {
        assert_eq!(shown_variable("OPENCL_api_key", "abc"), "OPENCL_api_key=(not shown)");
        assert_eq!(shown_variable("POCL_SERVER", "tcp://a:b@c"), "POCL_SERVER=(not shown)");
        assert_eq!(shown_variable("NEOReadDebugKeys", "1"), "NEOReadDebugKeys=1");
    }
}
