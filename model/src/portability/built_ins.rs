//! Tells which extension or optional feature provides a built-in function, type or constant of OpenCL C.

use super::vendors;
use crate::device_features::claims;
use crate::reasons::MissingFeature;
use clreplay_format::Device;

const SUB_GROUPS: &str = "cl_khr_subgroups __opencl_c_subgroups cl_intel_subgroups";

/// Patterns of names, in which `*` is any text, with what provides them: any one of several. The first match counts.
const PROVIDERS: &[(&str, &str)] = &[
    ("intel_sub_group_media_block_*", "cl_intel_media_block_io"),
    ("intel_sub_group_2d_block_*", "cl_intel_subgroup_2d_block_io"),
    ("intel_sub_group_avc_* CLK_AVC_ME_*", "cl_intel_device_side_avc_motion_estimation"),
    ("intel_sub_group_*_split_matrix_mad*", "cl_intel_subgroup_split_matrix_multiply_accumulate"),
    ("intel_sub_group_*_matrix_mad*", "cl_intel_subgroup_matrix_multiply_accumulate"),
    ("intel_sub_group_block_prefetch*", "cl_intel_subgroup_buffer_prefetch"),
    ("intel_sub_group_block_*_uc*", "cl_intel_subgroups_char"),
    ("intel_sub_group_block_*_us*", "cl_intel_subgroups_short"),
    ("intel_sub_group_block_*_ul*", "cl_intel_subgroups_long"),
    ("intel_sub_group_*", "cl_intel_subgroups"),
    ("intel_convert_*bfloat16*", "cl_intel_bfloat16_conversions cl_intel_bfloat16"),
    ("intel_work_group_barrier_*", "cl_intel_split_work_group_barrier"),
    ("amd_pack amd_unpack* amd_bitalign amd_bytealign amd_lerp amd_sad amd_sadhi amd_sad4", "cl_amd_media_ops"),
    ("amd_bfe amd_bfm amd_*sad amd_sadd amd_sadw amd_median3 amd_min3 amd_max3", "cl_amd_media_ops2"),
    ("arm_dot", "cl_arm_integer_dot_product_int8"),
    ("arm_dot_acc", "cl_arm_integer_dot_product_accumulate_int8 cl_arm_integer_dot_product_accumulate_int16"),
    ("arm_dot_acc_sat", "cl_arm_integer_dot_product_accumulate_saturate_int8"),
    ("arm_get_core_id", "cl_arm_core_id"),
    ("sub_group_elect sub_group_non_uniform_a*", "cl_khr_subgroup_non_uniform_vote"),
    ("sub_group_*ballot* sub_group_non_uniform_broadcast sub_group_broadcast_first", "cl_khr_subgroup_ballot"),
    ("get_sub_group_*_mask", "cl_khr_subgroup_ballot"),
    ("sub_group_non_uniform_*", "cl_khr_subgroup_non_uniform_arithmetic"),
    ("sub_group_shuffle_up sub_group_shuffle_down", "cl_khr_subgroup_shuffle_relative"),
    ("sub_group_shuffle sub_group_shuffle_xor", "cl_khr_subgroup_shuffle"),
    ("sub_group_rotate sub_group_clustered_rotate", "cl_khr_subgroup_rotate"),
    ("sub_group_clustered_*", "cl_khr_subgroup_clustered_reduce"),
    ("sub_group_*_pipe", "__opencl_c_pipes"),
    ("sub_group_all sub_group_any sub_group_barrier sub_group_broadcast", SUB_GROUPS),
    ("sub_group_reduce_* sub_group_scan_* get_*sub_group* memory_scope_sub_group", SUB_GROUPS),
    ("work_group_*_mul work_group_*_and work_group_*_or work_group_*_xor", "cl_khr_work_group_uniform_arithmetic"),
    (
        "work_group_all work_group_any work_group_broadcast work_group_reduce_* work_group_scan_*",
        "__opencl_c_work_group_collective_functions",
    ),
    ("to_global to_local to_private get_fence generic __generic", "__opencl_c_generic_address_space"),
    ("pipe reserve_id_t read_pipe write_pipe *reserve_*_pipe *commit_*_pipe get_pipe_*", "__opencl_c_pipes"),
    ("enqueue_kernel enqueue_marker get_default_queue ndrange_* queue_t clk_event_t", "__opencl_c_device_enqueue"),
    ("memory_order_acquire memory_order_release memory_order_acq_rel", "__opencl_c_atomic_order_acq_rel"),
    ("memory_order_seq_cst", "__opencl_c_atomic_order_seq_cst"),
    ("memory_scope_device", "__opencl_c_atomic_scope_device"),
    ("memory_scope_all_*", "__opencl_c_atomic_scope_all_devices"),
    ("atomic_long atomic_ulong atomic_double", "cl_khr_int64_base_atomics"),
    ("atomic_half", "cl_ext_float_atomics"),
    ("bitfield_insert bitfield_extract_* bit_reverse", "cl_khr_extended_bit_ops"),
    ("dot_acc_sat* dot_4x8packed_*", "cl_khr_integer_dot_product"),
    ("async_work_group_copy_2D2D async_work_group_copy_3D3D", "cl_khr_extended_async_copies"),
    ("clock_read_*", "cl_khr_kernel_clock"),
    ("double double2 double3 double4 double8 double16 convert_double* as_double*", "cl_khr_fp64"),
    ("half half2 half3 half4 half8 half16 convert_half* as_half* read_imageh write_imageh", "cl_khr_fp16"),
];

/// The C11 atomic functions. Those that name no order or scope need the strongest order and the device's scope.
const C11_ATOMICS: &str =
    "atomic_load* atomic_store* atomic_exchange* atomic_compare_exchange_* atomic_fetch_* atomic_flag_*";
const OF_IMPLICIT_ATOMICS: [&str; 2] = ["__opencl_c_atomic_order_seq_cst", "__opencl_c_atomic_scope_device"];

/// Each vendor, with the names that it keeps for its own compilers. No extension need announce them.
const VENDORS: [(&str, &str); 6] = [
    ("Intel", "intel_* __builtin_IB_* __builtin_intel_*"),
    ("AMD", "amd_* __builtin_amdgcn_* __ockl_* __ocml_* __llvm_amdgcn_* llvm.amdgcn.*"),
    ("NVIDIA", "__nv_* __nvvm_* __builtin_nvvm_* __builtin_ptx_* llvm.nvvm.*"),
    ("Arm", "arm_*"),
    ("Qualcomm", "qcom_*"),
    ("Imagination", "img_*"),
];

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let Some(name) = name.strip_prefix(start) else { return false };
    (0..=name.len()).any(|skipped| name.get(skipped..).is_some_and(|name| matches(rest, name)))
}

fn matches_any(patterns: &str, name: &str) -> bool {
    patterns.split(' ').any(|pattern| matches(pattern, name))
}

fn providers(name: &str) -> Option<&'static str> {
    PROVIDERS.iter().find(|(patterns, _)| matches_any(patterns, name)).map(|(_, providers)| *providers)
}

fn vendor_of(name: &str) -> Option<&'static str> {
    VENDORS.iter().find(|(_, patterns)| matches_any(patterns, name)).map(|(vendor, _)| *vendor)
}

/// Whether only its prefix makes a name look like a vendor's. A program may well have an `img_width` of its own.
pub(super) fn is_guessed(name: &str) -> bool {
    providers(name).is_none() && vendor_of(name).is_some() && !name.starts_with("__") && !name.starts_with("llvm.")
}

/// The extension of `double` or `half`, if the name is of such a type or of a function that gives one.
pub(super) fn extension_of_type(name: &str) -> Option<&'static str> {
    providers(name).filter(|extension| extension.starts_with("cl_khr_fp"))
}

/// What a device lacks for this name; `None` if every device should know it, or this one claims what provides it.
pub(super) fn missing(name: &str, device: &Device, recorded: &Device) -> Option<MissingFeature> {
    let lacking = |feature: &str| match extension_of_type(name) {
        Some(extension) => MissingFeature::Extension(extension.into()),
        None => MissingFeature::BuiltIn(name.into(), feature.into()),
    };
    if let Some(providers) = providers(name) {
        let is_claimed = providers.split(' ').any(|provider| claims(device, provider));
        return providers.split(' ').next().filter(|_| !is_claimed).map(lacking);
    }
    if matches_any(C11_ATOMICS, name) {
        let needed = &OF_IMPLICIT_ATOMICS[usize::from(name.ends_with("_explicit"))..];
        return needed.iter().copied().find(|feature| !claims(device, feature)).map(lacking);
    }
    let vendor = vendor_of(name)?;
    // These come and go with the model, so only the model that had one can be expected to have it.
    let is_expected = super::is_same_model(device, recorded) && vendors::has_platform_of(device, vendor);
    (!is_expected).then(|| MissingFeature::VendorBuiltIn(name.into(), vendor))
}

/// The same for a name that a compiler has accepted. Some accept functions across work-items that their device does
/// not claim, and compute something else. Others link a vendor's function at the first launch, and abort.
/// Only what the recorded device claimed counts.
pub(super) fn unclaimed(name: &str, device: &Device, recorded: &Device) -> Option<MissingFeature> {
    let is_across_work_items = name.contains("sub_group") || name.starts_with("work_group_");
    let providers = (is_across_work_items || vendor_of(name).is_some()).then(|| providers(name))??;
    missing(name, device, recorded).filter(|_| providers.split(' ').any(|provider| claims(recorded, provider)))
}

/// What a device lacks for inline assembly, if the instructions are plainly those of a GPU that it is not.
pub(super) fn missing_instructions(instructions: &str, device: &Device) -> Option<MissingFeature> {
    const PTX: &str =
        "*.b16 *.b32 *.b64 *.u16 *.u32 *.u64 *.s32 *.s64 *.f16 *.f32 *.f64 *.pred *.sync* membar.* cp.async*";
    let is_in_mnemonic = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '.');
    let text = instructions.replace("\\n", " ").replace("\\t", " ");
    let (vendor, set) = text.split(|it| !is_in_mnemonic(it)).filter(|word| word.len() < 100).find_map(|word| {
        let is_amds = matches_any("v_* s_* ds_* global_load_* global_store_* global_atomic_* llvm.amdgcn.*", word);
        // A declaration may name one of LLVM's intrinsics, such as `llvm.fma.f32`. Most exist on every processor.
        let is_ptx = if word.starts_with("llvm.") { word.starts_with("llvm.nvvm.") } else { matches_any(PTX, word) };
        is_ptx.then_some(("NVIDIA", "PTX")).or(is_amds.then_some(("AMD", "AMDGPU")))
    })?;
    (!vendors::is_gpu_of(device, vendor)).then_some(MissingFeature::Assembly(set))
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::Info;
    use opencl_sys as cl;

    fn with(extensions: &str) -> Device {
        Device { info: Info(vec![(cl::CL_DEVICE_EXTENSIONS, extensions.into())]), ..Device::default() }
    }

    #[test]
    fn a_name_is_missing_only_where_nothing_provides_it() {
        let (intel, plain) = (with("cl_intel_subgroups"), with(""));
        let lacks = |name: &str, feature: &str| Some(MissingFeature::BuiltIn(name.into(), feature.into()));
        for (name, feature) in [
            ("intel_sub_group_block_read_us4", "cl_intel_subgroups_short"),
            ("sub_group_shuffle_up", "cl_khr_subgroup_shuffle_relative"),
            ("work_group_scan_inclusive_add", "__opencl_c_work_group_collective_functions"),
            ("atomic_fetch_add", "__opencl_c_atomic_order_seq_cst"),
            ("amd_bfe", "cl_amd_media_ops2"),
        ] {
            assert_eq!(missing(name, &intel, &plain), lacks(name, feature));
        }
        for name in ["intel_sub_group_block_read4", "get_sub_group_size", "work_group_barrier", "atomic_add", "typo"] {
            assert_eq!(missing(name, &intel, &plain), None, "{name}");
        }
        let name = "__builtin_amdgcn_ds_bpermute";
        assert_eq!(missing(name, &intel, &plain), Some(MissingFeature::VendorBuiltIn(name.into(), "AMD")));
    }

    #[test]
    fn assembly_is_known_by_its_mnemonics() {
        let set = |text| missing_instructions(text, &Device::default());
        assert_eq!(set("{\\n\\tprmt.b32 %0, %1, 0, 0x0123; }"), Some(MissingFeature::Assembly("PTX")));
        assert_eq!(set("v_add_u32 %0, %1, %2"), Some(MissingFeature::Assembly("AMDGPU")));
        assert_eq!([set(""), set("llvm.fma.f32"), set("bswap %0")], [None, None, None]);
        assert_eq!(set("llvm.amdgcn.rcp.f32"), Some(MissingFeature::Assembly("AMDGPU")));
    }
}
