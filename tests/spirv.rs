//! A SYCL app's kernels have types and readable names, and its memory is recorded.

mod spirv_module;

use clreplay_format::{Blob, CallIndex, Fact, Key, Trace, Value, Writer, functions};
use clreplay_harness::{Driver, Lab, Run, TRACE, json, program};
use clreplay_source::{AddressSpace, ParameterKind, SpirvModule};
use spirv::{Decoration, FunctionParameterAttribute, Op, StorageClass};
use spirv_module::{GLOBAL, Module, SCALE, ids, scale};
use std::fs::File;

const SHOWN: &str = "`math::Scale<float>`";

/// A wrapper and its function, as the translator from LLVM writes them, with an instruction of an unknown extension.
fn wrapped() -> Module {
    let [kernel, inner, list, void, int, long, float, three, array, pair, packed, rest @ ..] = ids::<24>();
    let [to_pair, to_packed, to_local, untyped, a, b, c, d, inner_d, element, sum, ..] = rest;
    let mut module = Module::new();
    module.add_text(Op::EntryPoint, &[6, kernel], "k", &[]);
    module.add_text(Op::String, &[list], "kernel_arg_type.k.Pair,Packed*,uint*,void*,", &[]);
    module.add_text(Op::Name, &[pair], "class.Pair", &[]);
    module.add_text(Op::Name, &[inner_d], "sums", &[]);
    module.add(Op::Decorate, &[packed, Decoration::CPacked as u32]);
    module.add(Op::Decorate, &[b, Decoration::FuncParamAttr as u32, FunctionParameterAttribute::NoWrite as u32]);
    module.0.extend([3 << 16 | 0xFFF0, 1, 2]);
    module.add(Op::TypeVoid, &[void]);
    module.add(Op::TypeInt, &[int, 32, 0]);
    module.add(Op::TypeInt, &[long, 64, 0]);
    module.add(Op::TypeFloat, &[float, 32]);
    module.add(Op::Constant, &[long, three, 3, 0]);
    module.add(Op::TypeArray, &[array, float, three]);
    module.add(Op::TypeStruct, &[pair, array, long]);
    module.add(Op::TypeStruct, &[packed, array, long]);
    module.add(Op::TypePointer, &[to_pair, StorageClass::Function as u32, pair]);
    module.add(Op::TypePointer, &[to_packed, GLOBAL, packed]);
    module.add(Op::TypePointer, &[to_local, StorageClass::Workgroup as u32, int]);
    module.add(Op::TypeUntypedPointerKHR, &[untyped, GLOBAL]);
    module.add(Op::Function, &[void, kernel, 0, 0]);
    for parameter in [[to_pair, a], [to_packed, b], [to_local, c], [untyped, d]] {
        module.add(Op::FunctionParameter, &parameter);
    }
    module.add(Op::FunctionCall, &[void, 60, inner, d]);
    module.add(Op::Function, &[void, inner, 0, 0]);
    module.add(Op::FunctionParameter, &[untyped, inner_d]);
    module.add(Op::UntypedPtrAccessChainKHR, &[untyped, element, float, inner_d, three]);
    module.add(Op::AtomicFAddEXT, &[float, sum, element, 0, 0, 0]);
    module
}

#[test]
fn a_module_gives_layouts_and_names_in_either_byte_order() {
    let swapped = Module(wrapped().0.iter().map(|word| word.swap_bytes()).collect());
    for module in [wrapped(), swapped] {
        let (signature, usages) = SpirvModule::parse(&module.to_bytes()).unwrap().signature(b"k").unwrap();
        let parameters = signature.parameters.iter();
        let found = parameters.map(|it| (it.kind, it.read_only, it.layout.as_ref().map(|of| (of.name(), of.size()))));
        let expected = [
            (ParameterKind::Value, true, Some(("class Pair", 24))),
            (ParameterKind::Pointer(AddressSpace::Global), true, Some(("struct", 20))),
            (ParameterKind::Pointer(AddressSpace::Local), false, Some(("uint", 4))),
            (ParameterKind::Pointer(AddressSpace::Global), false, None),
        ];
        assert_eq!(Vec::from_iter(found), expected);
        assert_eq!(signature.parameters[3].name, b"sums");
        assert_eq!(Vec::from_iter(usages[3].stored_as.iter().map(|it| it.as_ref().unwrap().name())), ["float"]);
    }
}

#[test]
fn no_damaged_module_causes_a_panic() {
    let (mut random, mut signatures) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..10_000 {
        let mut module = if round % 2 == 0 { scale() } else { wrapped() };
        for _ in 0..random.usize(1..8) {
            let (at, other) = (random.usize(1..module.0.len()), random.choice(&module.0).copied().unwrap());
            module.0[at] = random.choice([0, u32::MAX, other]).filter(|_| random.bool()).unwrap_or(random.u32(..32));
        }
        let bytes = module.to_bytes();
        let module = SpirvModule::parse(&bytes[..bytes.len() - random.usize(..8)]).unwrap();
        signatures += module.kernels().filter_map(|kernel| module.signature(kernel)).count();
    }
    assert!(signatures > 1000, "only {signatures} modules still had a kernel");
}

/// Records the kernel from its source, and puts the module in its place, since PoCL 3.1 takes no SPIR-V.
fn record_with_module(lab: &Lab) {
    lab.capture_with("-o source.cltrace", program("sycl_calls")).succeeds();
    let (trace, module) = (Trace::open(&lab.path("source.cltrace")).unwrap(), scale().to_bytes());
    let mut writer = Writer::derive(File::create(lab.path(TRACE)).unwrap(), &trace, "with a module").unwrap();
    for mut call in trace.calls(CallIndex(0)).map(Result::unwrap) {
        if call.function.takes(Key::strings) {
            call = call.with_function(&functions::clCreateProgramWithIL);
            call.put(Key::length, Value::Number(module.len() as u64));
            call.put(Key::il, Value::Blobs(vec![Some(Blob::Inline(module.clone()))]));
        }
        for (_, fact) in &mut call.facts {
            let Fact::Kernel(kernel) = fact else { continue };
            kernel.params.fill(Default::default());
        }
        writer.copy_call(&trace, &call).unwrap();
    }
    writer.finish(trace.summary().end.unwrap()).unwrap();
}

#[test]
fn dump_and_extract_use_the_module() {
    let lab = Lab::new();
    record_with_module(&lab);
    for name in [SCALE, "math::Scale<float>"] {
        lab.clreplay("dump app.cltrace --kernel").arg(name).succeeds().prints(SHOWN).prints("factor=1.5");
    }
    let launch = lab.calls_of(SCALE)[0];
    let values = lab.clreplay(&format!("extract app.cltrace --call {launch} --arg scaled")).succeeds();
    values.prints(SHOWN).prints("float").prints("0.375");

    let listed = lab.clreplay("extract app.cltrace --sources out --json").succeeds();
    assert_eq!((&listed.json()["files"][0]["kernels"], &*listed.stderr), (&json!([SCALE]), ""));
    let file = listed.json()["files"][0]["file"].as_str().unwrap().to_owned();
    assert!(file.starts_with("out/Scale-") && file.ends_with(".spv"), "{file}");
    assert_eq!(lab.read(file), scale().to_bytes());
}

#[test]
fn a_finding_shows_the_demangled_name_and_its_json_the_recorded_one() {
    let (lab, fault) = (Lab::new(), "miscompile from='* c' to='+ c'");
    lab.capture(program("sycl_calls")).succeeds();
    let shown = lab.bisect().fault(fault).exits(1);
    assert!(shown.stdout.contains(SHOWN) && !shown.stdout.contains(SCALE), "{shown}");
    lab.bisect().fault(fault).reports(json!({"verdict": "differs", "kernel": SCALE}));
}

#[test]
fn a_launch_alone_keeps_the_memory_behind_a_captured_pointer() {
    for contents in ["--contents full", "--contents host"] {
        let lab = Lab::new();
        lab.capture_with(contents, program("sycl_calls")).arg("captured_pointer").succeeds();
        let launch = lab.calls_of("lambda")[0];
        lab.clreplay(&format!("trim app.cltrace --call {launch} -o alone.cltrace")).succeeds();
        lab.clreplay("bisect alone.cltrace --no-sandbox").reports(json!({"verdict": "same", "judged": 1}));
    }
}

fn on_intel(run: Run) -> Run {
    run.on(Driver::Intel)
}

#[test]
fn a_modules_floats_may_differ_by_rounding_and_no_more() {
    let lab = Lab::new();
    lab.write("module.spv", scale().to_bytes());
    on_intel(lab.capture(program("sycl_calls"))).arg("module").succeeds();
    let with = |change: &str| on_intel(lab.bisect()).fault(&format!("corrupt kernel={SCALE} arg=1 index=7 {change}"));
    with("plus=1").reports(json!({"verdict": "same"}));
    with("scale=2").exits(1).prints(SHOWN).prints("arg 1 `scaled` (float").prints("10.875");
}

#[test]
fn what_host_code_stores_in_a_cpus_device_memory_is_recorded() {
    for contents in ["--contents full", "--contents host"] {
        let lab = Lab::new();
        on_intel(lab.capture_with(contents, program("sycl_calls"))).arg("device_memory").succeeds();
        on_intel(lab.bisect()).reports(json!({"verdict": "same"}));
        on_intel(lab.replay()).reports(json!({"verdict": "same"}));
        on_intel(lab.bisect()).fault("miscompile from='* c' to='+ c'").reports(json!({"verdict": "differs"}));
        on_intel(lab.clreplay("explain app.cltrace --oclgrind-time 0 --json")).succeeds().holds(json!({"causes": []}));
    }
}
