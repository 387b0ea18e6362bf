//! With its noise off, a rewritten kernel gives the bits of the original, on real drivers.
//!
//! `REWRITER_SEEDS=100..200` asks for other kernels than the usual few. `REWRITER_VENDORS` names a folder for
//! `OCL_ICD_VENDORS`, whose driver then takes the place of PoCL.

mod random_kernel;

use clreplay_harness::{Driver, Lab, Run, program};
use clreplay_replay::compare::Number;
use clreplay_source::{BuildInput, BuildOptions, DeviceFeatures, Noise, Scalar, Seeds};
use random_kernel::{ITEMS, Kernel, RESULT_SIZE, SEEDS_FOR_ALL_FUNCTIONS};
use std::ops::Range;

/// The rewriter is not shown this, nor is the compiler shown the options that the rewriter is. So the copy has every
/// kind of noise, and the compiler may not reorder or fuse either kernel.
const NO_CONTRACTION: &str = "#pragma OPENCL FP_CONTRACT OFF\n";

const WIDTHS: [usize; 6] = [1, 2, 3, 4, 8, 16];

struct Runner {
    lab: Lab,
    driver: Driver,
    extensions: String,
}

impl Runner {
    fn new(driver: Driver) -> Self {
        let mut this = Self { lab: Lab::new(), driver, extensions: String::new() };
        this.extensions = this.command().succeeds().stdout;
        this
    }

    fn command(&self) -> Run {
        let run = self.lab.bare(program("seeded")).on(self.driver);
        match std::env::var_os("REWRITER_VENDORS").filter(|_| self.driver == Driver::Pocl) {
            Some(vendors) => run.env("OCL_ICD_VENDORS", vendors),
            None => run,
        }
    }

    fn scalars(&self) -> Vec<Scalar> {
        let optional = [(Scalar::Double, "cl_khr_fp64"), (Scalar::Half, "cl_khr_fp16")];
        let present = optional.into_iter().filter(|(_, name)| self.extensions.contains(name)).map(|it| it.0);
        [Scalar::Float].into_iter().chain(present).collect()
    }

    /// What each launch leaves, one after the other. The error is what the program printed.
    fn launch(&self, file: &str, text: &[u8], kernel: &[u8], seeds: &[Seeds]) -> Result<Vec<u8>, String> {
        self.lab.write(file, [NO_CONTRACTION.as_bytes(), text].concat());
        let run = self.command().arg(file).arg(str::from_utf8(kernel).unwrap());
        let outcome = seeds.iter().flat_map(|it| it.argument()).fold(run, |run, it| run.arg(it.to_string())).run();
        if outcome.code == 0 { Ok(self.lab.read("out.bin")) } else { Err(outcome.to_string()) }
    }

    /// The error says how the rewritten kernel fails.
    fn check(&self, name: &str, kernel: &Kernel, options: &str, noise: &Noise) -> Result<(), String> {
        let (source, options) = (kernel.source.as_bytes(), &BuildOptions::parse(options.as_bytes()));
        let device = DeviceFeatures { extensions: self.extensions.as_bytes(), ..DeviceFeatures::default() };
        let program =
            BuildInput { source, options, working_directory: b"/", headers: &[] }.program(&device, &mut |_| None);
        let noisy = program.unwrap().with_noise(b"k", options, noise).map_err(|error| error.to_string())?.program;

        let original = self.launch(&format!("{name}.cl"), source, b"k", &[])?;
        let seeds = [Seeds::default(), Seeds { rounding: 2, order: 0 }];
        let both = self.launch(&format!("{name}-noisy.cl"), &noisy.text, &noisy.kernel, &seeds)?;
        let (off, on) = both.split_at(original.len());
        match (differences(kernel, &original, off), differences(kernel, off, on)) {
            (wrong, _) if !wrong.is_empty() => Err(format!("with the noise off:\n{}", wrong.join("\n"))),
            (_, moved) if moved.is_empty() => Err("the noise changes nothing".into()),
            _ => Ok(()),
        }
    }
}

/// A line for each result whose bits differ. C does not say which NaN an operation gives.
fn differences(kernel: &Kernel, a: &[u8], b: &[u8]) -> Vec<String> {
    let results = kernel.results.iter().zip(a.chunks(ITEMS * RESULT_SIZE).zip(b.chunks(ITEMS * RESULT_SIZE)));
    let lines = results.filter_map(|((scalar, code), (a, b))| {
        let values = a.chunks(scalar.size()).zip(b.chunks(scalar.size())).enumerate();
        let values = values.map(|(at, (a, b))| (at, Number::real(*scalar, a), Number::real(*scalar, b)));
        let (at, a, b) =
            values.into_iter().find(|(_, a, b)| a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan()))?;
        Some(format!("  {a:?} became {b:?} in work-item {} of {code}", at * scalar.size() / RESULT_SIZE))
    });
    lines.collect()
}

fn check_random_kernels(driver: Driver, usual: Range<u64>, widths: impl Fn(u64) -> Vec<usize>) {
    let seeds = std::env::var("REWRITER_SEEDS").map_or(usual, |range| {
        let (start, end) = range.split_once("..").expect("REWRITER_SEEDS is a range such as 100..200");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let runner = Runner::new(driver);
    let failures = seeds.filter_map(|seed| {
        // The settings go round with other periods than the built-in functions do.
        let near_zero = (seed + seed / SEEDS_FOR_ALL_FUNCTIONS) % 2 == 1;
        let options = ["", "-cl-unsafe-math-optimizations", "-cl-mad-enable"][seed as usize % 3];
        let noise = Noise { near_zero, flushes: near_zero, ..Noise::default() };
        let kernel = Kernel::random(seed, &runner.scalars(), &widths(seed));
        let failure = runner.check(&format!("seed-{seed}"), &kernel, options, &noise).err()?;
        eprintln!("seed {seed}, options {options:?}, near_zero {near_zero}: {failure}");
        Some(seed)
    });
    assert_eq!(failures.collect::<Vec<_>>(), [0; 0], "these seeds fail");
}

#[test]
fn random_kernels_keep_their_bits_on_pocl() {
    check_random_kernels(Driver::Pocl, 0..SEEDS_FOR_ALL_FUNCTIONS, |_| WIDTHS.into());
}

/// Its compiler is slow, so its kernels are fewer and smaller.
#[test]
fn random_kernels_keep_their_bits_on_rusticl() {
    check_random_kernels(Driver::Rusticl, 0..1, |seed| vec![WIDTHS[seed as usize % WIDTHS.len()], 4]);
}

/// C makes a compound assignment one evaluation, so no call comes between its read and its write.
#[test]
fn a_compound_assignment_reads_its_place_after_a_call_that_changes_it() {
    let code = "float x = in[0]; x /= grow(&x); *(global float *)out = x / in[1];";
    let source = format!(
        "float grow(float *x) {{ *x += 1; return 3; }}
        kernel void k(global uchar *out, global const float *in) {{
            out += get_global_id(0) * {RESULT_SIZE}; in += get_global_id(0) * 64; {code}
        }}"
    );
    let kernel = Kernel { source, results: vec![(Scalar::Float, code.into())] };
    assert_eq!(Runner::new(Driver::Pocl).check("update", &kernel, "", &Noise::default()), Ok(()));
}
