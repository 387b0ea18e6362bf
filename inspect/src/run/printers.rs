//! Finds the launches whose `printf` output a replay collects.

use clreplay_format::{Action, Call, CallIndex, Code, Damage, Detail, Kernel, Kind, State, Trace};
use clreplay_model::TranslationUnit;
use clreplay_replay::Settings;
use rustc_hash::FxHashMap;

pub(super) struct Printers<'a> {
    trace: &'a Trace,
    settings: &'a Settings,
    state: State,
    /// Whether the source of each build mentions `printf`.
    builds: FxHashMap<CallIndex, bool>,
}

impl<'a> Printers<'a> {
    pub fn new(trace: &'a Trace, settings: &'a Settings) -> Self {
        Self { trace, settings, state: State::default(), builds: FxHashMap::default() }
    }

    /// Takes in the next call, and says whether it launches a kernel whose program mentions `printf`.
    pub fn follow(&mut self, call: &Call) -> Result<bool, Damage> {
        let commands = call.handle(Kind::CommandBuffer).and_then(|id| self.state.object(id)).map(|it| &it.detail);
        let kernels: Vec<&Kernel> = match (call.function.action, commands) {
            (Action::RunCommands, Some(Detail::Commands(_, commands))) => {
                commands.iter().filter_map(|command| command.kernel.as_ref()).collect()
            }
            _ => self.state.kernel_of(call).filter(|_| call.is_launch()).into_iter().collect(),
        };
        let mut prints = false;
        // A binary that is loaded as it is has no source in which replay could look.
        let is_built =
            |kernel: &&Kernel| !(self.settings.recorded_binaries && matches!(kernel.program.code, Code::Binaries(..)));
        for program in kernels.into_iter().filter(is_built).flat_map(|kernel| kernel.program.sources()) {
            let Some(build) = &program.build else { continue };
            if !self.builds.contains_key(&build.call) {
                let unit = TranslationUnit::new(self.trace, program, build, self.settings)?;
                let mentions = unit.is_some_and(|unit| unit.text.windows(6).any(|word| word == b"printf"));
                self.builds.insert(build.call, mentions);
            }
            prints |= self.builds[&build.call];
        }
        self.state.apply(call);
        Ok(prints)
    }
}
