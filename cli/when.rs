//! Reads the value of `capture --start` and `--stop`.

use clreplay_capture::When;
use jiff::SignedDuration;

pub fn parse(text: &str) -> Result<When, &'static str> {
    match text.split_once(':') {
        Some(("launch", number)) => {
            number.parse().map(When::Launch).or(Err("give a launch's number, as in launch:500"))
        }
        Some(("kernel", "")) => Err("give a kernel's name, as in kernel:blur"),
        Some(("kernel", name)) => Ok(When::Kernel(name.into())),
        None if text == "enter" => Ok(When::Enter),
        _ => {
            let time = text.parse::<SignedDuration>().ok().and_then(|time| time.try_into().ok());
            time.map(When::Time).ok_or("give launch:N, kernel:NAME, a time such as 90s or 40m, or enter")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn each_form_is_read() {
        assert_eq!(parse("launch:90000"), Ok(When::Launch(90_000)));
        assert_eq!(parse("kernel:ns::blur"), Ok(When::Kernel("ns::blur".into())));
        assert_eq!(parse("enter"), Ok(When::Enter));
        for (text, milliseconds) in
            [("90s", 90_000), ("0.5s", 500), ("250ms", 250), ("40m", 2_400_000), ("1h2m", 3_720_000)]
        {
            assert_eq!(parse(text), Ok(When::Time(Duration::from_millis(milliseconds))), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "90", "-1s", "launch:", "launch:-1", "launch:1.5", "kernel:", "frame:3", "soon"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
