//! What a finished command printed, with checks that show all of it when they fail.

use std::fmt;

use serde_json::Value;

use crate::expect::holds;

/// A finished command. Its `Display` is a line that reruns it in a shell, then its output.
pub struct Outcome {
    /// The exit status, or 128 plus the signal that killed it. That of a Windows program has all its 32 bits.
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

    /// Requires JSON output that holds `expected`, as in [`assert_holds`](crate::assert_holds).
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
