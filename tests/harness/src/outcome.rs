//! What a finished command printed, with checks that show all of it when they fail.

use std::fmt;

use serde_json::Value;

/// A finished command. Its `Display` is a line that reruns it in a shell, then its output.
pub struct Outcome {
    /// The exit status, or 128 plus the signal that killed it.
    pub code: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
    pub(crate) command: String,
}

impl Outcome {
    /// Standard output as one JSON value.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.parse(&self.stdout)
    }

    /// Standard output as one JSON value a line.
    #[track_caller]
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| self.parse(line)).collect()
    }

    /// Requires JSON output that holds `expected`. Objects may have further fields; arrays must be as long.
    #[track_caller]
    pub fn holds(&self, expected: Value) -> &Self {
        assert!(holds(&self.json(), &expected), "expected {expected}\n{self}");
        self
    }

    /// Requires this text on stdout.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self}");
        self
    }

    /// Requires this text on stderr.
    #[track_caller]
    pub fn warns(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self}");
        self
    }

    #[track_caller]
    fn parse(&self, text: &str) -> Value {
        match serde_json::from_str(text) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON: {error}\n{self}"),
        }
    }
}

fn holds(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| holds(actual.get(key).unwrap_or(&Value::Null), expected))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| holds(a, e))
        }
        (Value::Number(a), Value::Number(e)) if a.is_f64() || e.is_f64() => a.as_f64() == e.as_f64(),
        _ => actual == expected,
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 4000;
        write!(f, "$ {}\nexit status {}", self.command, self.code)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            match text.char_indices().nth(SHOWN) {
                _ if text.is_empty() => {}
                Some((cut, _)) => write!(f, "\n--- {name}\n{}\n({} more bytes)", &text[..cut], text.len() - cut)?,
                None => write!(f, "\n--- {name}\n{}", text.trim_end())?,
            }
        }
        Ok(())
    }
}
