//! Builds a program with its `double` arithmetic done in integers, for a device that lacks `cl_khr_fp64`.

use super::macros::{MOST_READINGS, learn};
use super::{Player, Stop};
use clreplay_format::{Call, CallIndex, Kernel};
use clreplay_model::TranslationUnit;
use clreplay_source::OptionKind;

impl Player<'_> {
    /// The launched kernels of the program that the call `made_by` made, without `double`. It is `None` if the device
    /// can take them as they are, or if they use `double` in a way that cannot be emulated.
    fn emulated(&mut self, unit: &TranslationUnit, made_by: CallIndex, macros: &str) -> Option<TranslationUnit> {
        let mentions_double = |text: &[u8]| text.windows(6).any(|word| word == b"double");
        let may_use_double = mentions_double(&unit.text) || mentions_double(&unit.options.to_bytes());
        if self.device.has_extension("cl_khr_fp64") || !may_use_double {
            return None;
        }
        let program = unit.read(&self.device, macros).ok()?;
        let text = program.with_emulated_doubles(&self.unused.launched(self.trace, made_by), &unit.options).ok()??;
        let mut options = unit.options.clone();
        // Macros are expanded already, and a pragma that enables the extension draws a warning.
        options
            .retain(|it| !matches!(it.kind, OptionKind::Define(_) | OptionKind::Include(_)) && it.text != b"-Werror");
        Some(TranslationUnit { text, options, is_original: false })
    }

    /// The text that is built in place of a kernel's own, if its `double` arithmetic is emulated.
    pub(super) fn emulated_unit(&mut self, kernel: &Kernel, macros: &str) -> Option<TranslationUnit> {
        let [program] = kernel.program.sources()[..] else { return None };
        self.emulated(&self.kernel_cache.unit(kernel)?, program.made_by, macros)
    }

    /// Makes a build again with `double` emulated, and says whether that succeeded.
    pub(super) fn build_with_emulated_doubles(
        &mut self,
        call: &Call,
        unit: &TranslationUnit,
        made_by: CallIndex,
    ) -> bool {
        let mut macros = String::new();
        for _ in 0..MOST_READINGS {
            let Some(emulated) = self.emulated(unit, made_by, &macros) else { break };
            let log = match self.build_unit(call, Some(emulated)) {
                Err(Stop::Failed(failure)) => failure.log.unwrap_or_default(),
                built => return built.is_ok(),
            };
            if !learn(&mut macros, &log) {
                break;
            }
        }
        false
    }
}
