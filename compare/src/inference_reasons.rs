//! The reasons that a comparison gives for going beyond the declared types and the measured rounding.

clreplay_format::coded_enum! {
    /// What a comparison assumed about an array, and how the user overrides that.
    #[derive(serde::Serialize, serde::Deserialize)]
    Inference {
        "type-from-cast" Cast(name: String, is_exact: bool) =>
            "the kernel casts it to {name}, so it is compared as {name}{}", exact_hint(*is_exact);
        "type-from-mixed-casts" MixedCasts(name: String, is_exact: bool) =>
            "the kernel casts it to {name} and to integers, so it is compared as {name}{}", exact_hint(*is_exact);
        "type-unknown" UnknownType => "its type is unknown, so its bytes are compared; --rtol compares it as float";
        "type-assumed-float" AssumedFloat => "its type is unknown, so it is compared as float, with the given tolerance";
        "order-ignored" OrderIgnored =>
            "atomic functions decide the order of its elements, so the order is ignored; --exact compares it";
        "order-changes-integers" OrderChangesIntegers(count: u64, largest: u64) =>
            "{count} of its integers differ{} by up to {largest}, which reruns in other orders of atomic functions allow; \
             a fault of that size would pass too", if *count == 1 { "s" } else { "" };
        "addresses-ignored" AddressesIgnored => "it holds addresses, which differ from run to run; --exact compares them";
        "atomic-exchange" AtomicExchange => "the kernel exchanges values atomically, so the order of work-items may matter";
        "rounding-from-inputs" RoundingFromInputs(why: String, largest_accepted: Option<f64>) =>
            "rounding was measured by changing the inputs, since {why}{}", accepted(largest_accepted);
        "rounding-estimated" RoundingEstimated(why: String, largest_accepted: Option<f64>) =>
            "rounding was estimated, since {why}{}", accepted(largest_accepted);
        "values-unstable" Unstable(count: u64) =>
            "{count} value{} cannot be compared: rounding or the order of atomics can change such a value by 100% or more",
            if *count == 1 { "" } else { "s" };
    }
}

fn exact_hint(is_exact: bool) -> &'static str {
    if is_exact { "" } else { "; --exact compares its bits" }
}

fn accepted(largest: &Option<f64>) -> String {
    largest.map(|error| format!("; the largest error that was accepted is {error:.2e}")).unwrap_or_default()
}
