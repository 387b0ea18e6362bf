//! Checks on JSON, in which a missing field, a null and a value are three different things.

use serde_json::Value;

const ABSENT: &str = "<no such field>";

/// In expected JSON, it stands for a field that must be missing: `json!({"log": absent()})`.
pub fn absent() -> Value {
    ABSENT.into()
}

/// The value at a JSON pointer such as `/after/lines`. Unlike indexing, which gives null, it panics if there is none.
#[track_caller]
pub fn field<'a>(json: &'a Value, pointer: &str) -> &'a Value {
    let Some(value) = json.pointer(pointer) else { panic!("no {pointer} in {json}") };
    value
}

/// Requires that `actual` holds `expected`. Objects may have further fields; arrays must be as long.
#[track_caller]
pub fn assert_holds(actual: &Value, expected: Value) {
    assert!(holds(actual, &expected), "expected {expected}\nin {actual}");
}

pub(crate) fn holds(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => expected
            .iter()
            .all(|(key, expected)| actual.get(key).map_or(expected == ABSENT, |actual| holds(actual, expected))),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| holds(a, e))
        }
        (Value::Number(a), Value::Number(e)) if a.is_f64() || e.is_f64() => a.as_f64() == e.as_f64(),
        _ => actual == expected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn missing_null_and_a_value_match_only_themselves() {
        let actual = [json!({}), json!({"a": null}), json!({"a": 0})];
        let expected = [absent(), json!(null), json!(0)].map(|value| json!({"a": value}));
        for (row, actual) in actual.iter().enumerate() {
            assert_eq!(expected.each_ref().map(|expected| holds(actual, expected)), [0, 1, 2].map(|it| it == row));
        }
    }
}
