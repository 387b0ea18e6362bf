//! Checks the table against opencl-sys, and against itself.

use super::*;
use opencl_sys::cl_icd::cl_icd_dispatch;

/// The dispatch table's slots, in order, as its derived `Debug` names them.
fn dispatch_slots() -> Vec<String> {
    // SAFETY: every field is an optional function pointer or an integer, for which zero is valid.
    let table: cl_icd_dispatch = unsafe { std::mem::zeroed() };
    let fields = format!("{table:#?}");
    fields.lines().filter_map(|line| Some(line.trim().split_once(':')?.0.to_owned())).collect()
}

#[test]
fn every_dispatch_slot_has_an_entry() {
    let slots = dispatch_slots();
    assert_eq!(slots.len(), DISPATCH_SLOTS);
    for (slot, name) in slots.iter().enumerate() {
        assert_eq!(Function::by_id(FunctionId(slot as u16)).map(|function| function.name), Some(&name[..]));
    }
}

#[test]
fn numbers_rise_and_lengths_are_integers() {
    assert!(Function::ALL.is_sorted_by(|a, b| a.id < b.id));
    for function in Function::ALL {
        assert!(function.params.len() <= MAX_PARAMS, "{}", function.name);
        for param in function.params {
            use Role::*;
            let (Handles(_, at)
            | Sizes(at)
            | Uints(at)
            | Names(at)
            | Sources(at, _)
            | Binaries(at, _)
            | Data(at)
            | Bulk(at)
            | Pointers(at)
            | ArgValue(at)
            | ExecInfo(at)
            | OutHandles(_, at)
            | OutInfo(at)
            | OutFormats(at)
            | OutInts(at)
            | OutSizes(at)) = param.role
            else {
                continue;
            };
            assert!(matches!(function.params[at.index()].role, Uint | Size), "{} {}", function.name, param.name);
        }
    }
}

#[test]
fn an_alias_does_what_its_core_function_does() {
    for function in Function::ALL {
        let Some(core) = function.stands_for else { continue };
        assert_eq!(std::mem::discriminant(&core.action), std::mem::discriminant(&function.action));
        let inputs = core.params.iter().filter(|param| !param.name.contains("event") && param.role != Role::Blocking);
        for param in inputs {
            assert!(function.takes(param.key), "{} lacks {}", function.name, param.name);
        }
    }
}

#[test]
fn each_kind_has_its_own_retain_and_release() {
    for release in Function::ALL.iter().filter(|function| function.action == Action::Release) {
        let Role::Handle(kind) = release.params[0].role else { panic!("{}", release.name) };
        let core = release.stands_for.unwrap_or(release).name;
        let names = Function::retain_and_release(kind).unwrap().map(|function| function.name);
        assert_eq!(names, [&core.replace("Release", "Retain")[..], core]);
    }
    assert_eq!(Function::retain_and_release(Kind::Allocation), None);
}

#[test]
fn attributes_agree_with_names() {
    for function in Function::ALL {
        let is_interop = ["GL", "D3D", "DX9", "External", "Import", "VA_API", "Semaphore"]
            .iter()
            .any(|it| function.name.contains(it));
        assert_eq!(function.is_interop(), is_interop, "{}", function.name);
        for attribute in function.attributes {
            if let Attribute::Renames(old, new) = attribute {
                assert!(function.takes(*old) && function.fallback().unwrap().takes(*new), "{}", function.name);
            }
        }
    }
}
