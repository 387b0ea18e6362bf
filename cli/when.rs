//! Reads the value of `capture --start` and `--stop`.

use clreplay_capture::When;
use jiff::SignedDuration;
use std::time::Duration;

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

/// Refuses a window that is certain to be empty, before the app runs.
pub fn check_order(start: Option<&When>, stop: Option<&When>) -> anyhow::Result<()> {
    let is_empty = match (start, stop) {
        (Some(When::Launch(start)), Some(When::Launch(stop))) => stop <= start,
        (Some(When::Time(start)), Some(When::Time(stop))) => stop <= start,
        (_, stop) => [Some(&When::Launch(0)), Some(&When::Time(Duration::ZERO))].contains(&stop),
    };
    anyhow::ensure!(!is_empty, "--stop must come after the start; both count from the start of the app's run");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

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
