//! Compares what two runs of a launch printed, as lines in any order whose numbers may be rounded.

use crate::number::rank;
use crate::{Allowance, Array, Bound, Comparison, Difference, Excuse, KernelTypes, Measured, Number, Pair, Rerun};
use crate::{BufferType, Reruns, Tolerance, Unmeasured, compare, measure};
use clreplay_format::Ranges;
use clreplay_source::Scalar;

/// What stands for a number in a line's words.
const NUMBER: char = '\u{0}';

/// How much of a line is quoted.
const MAX_QUOTE_LENGTH: usize = 200;

/// One line, taken apart.
#[derive(Default)]
struct TextLine<'a> {
    /// Its text without its numbers, and without the spaces that pad them.
    words: String,
    numbers: Vec<TextNumber>,
    /// Its text without the parts that each driver formats in its own way.
    format: String,
    text: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct TextNumber {
    value: f64,
    /// What its last digit is worth; 0 for an integer.
    unit: f64,
}

/// The number that starts a text: its length, and whether C fixes its format. An address is 0.
fn number(text: &str, has_addresses: bool) -> Option<(TextNumber, usize, bool)> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (sign, start) = (if text.starts_with('-') { -1.0 } else { 1.0 }, text.len() - unsigned.len());
    let word = &unsigned[..unsigned.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(unsigned.len())];
    for (name, value) in [("nan", f64::NAN), ("inf", sign * f64::INFINITY), ("infinity", sign * f64::INFINITY)] {
        if word.eq_ignore_ascii_case(name) {
            return Some((TextNumber { value, unit: 0.0 }, start + word.len(), false));
        }
    }
    let hex = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"));
    let (radix, body, marks) = hex.map_or((10, unsigned, ['e', 'E']), |body| (16, body, ['p', 'P']));
    let digits = |text: &str| text.find(|c: char| !c.is_digit(radix)).unwrap_or(text.len());
    let whole = Some(digits(body)).filter(|count| *count > 0)?;
    let fraction = body[whole..].strip_prefix('.').map_or(0, digits);
    let mantissa = whole + if fraction > 0 { 1 + fraction } else { 0 };
    let exponent = body[mantissa..].strip_prefix(marks).filter(|rest| rest.starts_with(['-', '+'])).and_then(|rest| {
        let len = 1 + rest[1..].find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len() - 1);
        Some((rest[..len].parse::<i32>().ok()?, 1 + len))
    });
    let len = text.len() - body.len() + mantissa + exponent.map_or(0, |it| it.1);
    let scale = if hex.is_some() { 2f64 } else { 10f64 }.powi(exponent.map_or(0, |it| it.0));
    let is_float = fraction > 0 || exponent.is_some();
    let unit = if is_float { scale * f64::from(radix).powi(-(fraction.min(400) as i32)) } else { 0.0 };
    let value = match hex {
        None => text[..len].parse().ok()?,
        Some(_) if unit == 0.0 && has_addresses => return Some((TextNumber { value: 0.0, unit }, len, false)),
        Some(_) if unit == 0.0 => return None,
        Some(_) => {
            let digits = body[..mantissa].chars().filter_map(|c| c.to_digit(16));
            sign * unit * digits.fold(0.0, |all, digit| all * 16.0 + f64::from(digit))
        }
    };
    // A longer integer does not fit a `double`, and stays text.
    (unit > 0.0 || whole <= 15).then_some((TextNumber { value, unit }, len, hex.is_none()))
}

/// The lines of a text, sorted.
fn lines(text: &str, has_addresses: bool) -> Vec<TextLine<'_>> {
    let line = |text| {
        let (mut line, mut rest): (_, &str) = (TextLine { text, ..TextLine::default() }, text);
        while let Some(first) = rest.chars().next() {
            let in_word = line.words.ends_with(|c: char| c.is_ascii_alphanumeric()) && first.is_ascii_alphanumeric();
            let len = match number(rest, has_addresses).filter(|_| !in_word) {
                Some((printed, len, is_fixed)) => {
                    line.words.truncate(line.words.trim_end_matches(' ').len());
                    line.words.push(NUMBER);
                    line.numbers.push(printed);
                    // A zero may have either sign, which takes one place of its padding.
                    let is_zero = printed.value == 0.0;
                    let own = if is_zero { rest[..len].trim_start_matches(['-', '+', '0']) } else { &rest[..len] };
                    if !is_fixed || is_zero {
                        line.format.truncate(line.format.trim_end_matches(' ').len());
                    }
                    line.format += if is_fixed { own } else { "" };
                    len
                }
                None => {
                    line.words.extend(Some(first).filter(|c| *c != ' ' || !line.words.ends_with(NUMBER)));
                    line.format.push(first);
                    first.len_utf8()
                }
            };
            rest = &rest[len..];
        }
        line
    };
    let mut lines: Vec<_> = text.lines().map(line).collect();
    // Integers, such as a work-item's id, say which line is which better than rounded numbers do.
    let order = |it: &TextNumber| rank(Scalar::Double, if it.value.is_nan() { f64::NAN } else { it.value }.to_bits());
    let key = |line: &TextLine, is_integer| {
        Vec::from_iter(line.numbers.iter().filter(|it| (it.unit == 0.0) == is_integer).map(order))
    };
    lines.sort_by_cached_key(|line| (line.words.clone(), key(line, true), key(line, false), line.format.clone()));
    lines
}

fn have_same_words(a: &[TextLine], b: &[TextLine]) -> bool {
    a.iter().map(|line| &line.words).eq(b.iter().map(|line| &line.words))
}

fn doubles(numbers: impl Iterator<Item = f64>) -> Vec<u8> {
    numbers.flat_map(f64::to_le_bytes).collect()
}

fn values<'a>(lines: &'a [TextLine]) -> impl Iterator<Item = &'a TextNumber> {
    lines.iter().flat_map(|line| &line.numbers)
}

fn quoted(side: &str, line: Option<&TextLine>) -> String {
    let text = line.map(|line| format!("\"{}\"", line.text.chars().take(MAX_QUOTE_LENGTH).collect::<String>()));
    format!("{side} printed {}", text.as_deref().unwrap_or("no such line"))
}

/// The difference of two texts whose lines do not pair up.
fn unpaired(expected: &[TextLine], actual: &[TextLine]) -> Comparison {
    let only = |own: &[TextLine], other: &[TextLine]| {
        let mut counts = rustc_hash::FxHashMap::<&str, usize>::default();
        other.iter().for_each(|line| *counts.entry(line.text).or_default() += 1);
        let is_unmatched =
            |at: &usize| counts.get_mut(own[*at].text).filter(|left| **left > 0).map(|left| *left -= 1).is_none();
        (0..own.len()).filter(is_unmatched).collect::<Vec<_>>()
    };
    let (lost, gained) = (only(expected, actual), only(actual, expected));
    let (count, first_index) =
        (lost.len().max(gained.len()) as u64, lost.first().or(gained.first()).map_or(0, |at| *at as u64));
    let inferred = vec![
        quoted("the recording", lost.first().map(|at| &expected[*at])),
        quoted("this run", gained.first().map(|at| &actual[*at])),
    ];
    Comparison::Differs(Box::new(Difference {
        scalar: "line".into(),
        count,
        total: expected.len().max(actual.len()) as u64,
        first_index,
        expected: Number::Integer(expected.len() as i128),
        actual: Number::Integer(actual.len() as i128),
        inferred,
        bound: Bound { unordered: true, ..Bound::default() },
        max_error: Number::Integer(count.into()),
        max_index: first_index,
        ..Difference::default()
    }))
}

/// Compares two outputs of `printf`. Each rerun gives its text as its one array; the error says why there are none.
///
/// A difference has the type `line` if the lines do not pair up. Otherwise it is about their numbers, which count in the
/// order of the sorted lines. Either way its `inferred` quotes a line of each side.
pub fn compare_printed(
    texts: [&[u8]; 2],
    kernel: Option<&KernelTypes>,
    tolerance: &Tolerance,
    reruns: Result<Reruns, String>,
) -> Comparison {
    let has_addresses =
        !tolerance.exact && kernel.and_then(|it| it.behaviour.as_ref()).is_some_and(|it| it.prints_addresses);
    let texts = texts.map(String::from_utf8_lossy);
    let [expected, actual] = texts.each_ref().map(|text| lines(text, has_addresses));
    let is_paired = have_same_words(&expected, &actual);
    let recorded = doubles(values(&expected).map(|it| it.value));
    let is_equal = |(a, b): (&TextNumber, &TextNumber)| a.value == b.value || (a.value.is_nan() && b.value.is_nan());
    let format_differs =
        |(a, b): (&TextLine, &TextLine)| a.format != b.format && a.numbers.iter().zip(&b.numbers).all(is_equal);
    if is_paired && expected.iter().zip(&actual).any(format_differs) {
        return unpaired(&expected, &actual);
    }
    // C does not require the last digit to be correctly rounded.
    let tolerated = |(a, b): (&TextNumber, &TextNumber)| {
        let is_close = !tolerance.exact && (a.value - b.value).abs() <= 1.5 * a.unit.max(b.unit);
        if is_close || is_equal((a, b)) { a.value } else { b.value }
    };
    let replayed = doubles(values(&expected).zip(values(&actual)).map(tolerated));
    if is_paired && replayed == recorded {
        let excuse = Excuse { rounding: true, ..Excuse::default() };
        let are_equal = values(&expected).zip(values(&actual)).all(is_equal);
        return if are_equal { Comparison::Equal } else { Comparison::Excused(excuse) };
    }

    // Where lines do not pair up, the one question is whether noise makes lines come and go. So how many there are of
    // each kind is compared, in place of their numbers.
    let mut kinds: Vec<_> = expected.iter().chain(&actual).map(|line| &line.words).collect();
    kinds.sort();
    kinds.dedup();
    let counts = |lines: &[TextLine]| {
        let start = |words: &String, past: bool| {
            lines.partition_point(|line| line.words < *words || (past && line.words == *words))
        };
        doubles(kinds.iter().map(|words| (start(words, true) - start(words, false)) as f64))
    };
    let (recorded, replayed) = if is_paired { (recorded, replayed) } else { (counts(&expected), counts(&actual)) };
    let array = &Array { buffer_type: BufferType::printed(kernel), offset: 0, len: recorded.len() };
    let tolerance = if is_paired || tolerance.exact { tolerance } else { &Tolerance::default() };
    let pair = Pair { array, expected: &recorded, actual: &replayed, ignored: &Ranges::default(), tolerance };
    let measured = match reruns {
        _ if tolerance.decides(&array.buffer_type) || !array.buffer_type.is_computed() => Ok(Allowance::default()),
        Err(why) => Err(why),
        Ok(reruns) => {
            let mut usual = None;
            let mut numbers = |variation| {
                let Rerun { arrays, basis } = reruns(variation)?;
                let text = String::from_utf8_lossy(arrays.first().map_or(&[], |text| text));
                let lines = lines(&text, has_addresses);
                let own = match is_paired {
                    true => have_same_words(&lines, &expected).then(|| doubles(values(&lines).map(|it| it.value))),
                    false => Some(counts(&lines)),
                };
                // A run in which other lines are printed says nothing of the numbers.
                usual = usual.take().or(own.clone());
                let own =
                    own.or(usual.clone()).ok_or_else(|| Unmeasured::Failed("a rerun printed other lines".into()))?;
                Ok(Rerun { arrays: vec![own], basis })
            };
            measure(Measured::Pairs(&[pair]), &mut numbers).map(|mut all| all.remove(0))
        }
    };
    let estimated = |why| {
        let mut allowance = Allowance::estimated(array, &recorded, why);
        let integers = values(&expected).map(|it| it.unit == 0.0 || !is_paired).chain(std::iter::repeat(true));
        allowance.errors.chunks_mut(8).zip(integers).filter(|it| it.1).for_each(|(error, _)| error.fill(0));
        allowance
    };
    match compare(pair, &measured.unwrap_or_else(estimated)) {
        Comparison::Differs(_) if !is_paired => unpaired(&expected, &actual),
        Comparison::Differs(mut difference) => {
            let mut line_of = expected.iter().enumerate().flat_map(|(at, line)| line.numbers.iter().map(move |_| at));
            let at = line_of.nth(difference.first_index as usize).unwrap_or(0);
            let quotes = [quoted("the recording", expected.get(at)), quoted("this run", actual.get(at))];
            difference.inferred.splice(0..0, quotes);
            Comparison::Differs(Difference { scalar: "number".into(), ..*difference }.into())
        }
        agreed => agreed,
    }
}
