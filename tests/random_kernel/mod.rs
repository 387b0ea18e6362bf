//! Writes random kernels for tests/programs/seeded.c, whose results C defines once contraction is off.

use clreplay_source::Scalar;
use std::fmt::Write;

/// The bytes of `out` that one result has, in one work-item.
pub const RESULT_SIZE: usize = 128;

/// How many work-items there are. Their versions of a result lie side by side.
pub const ITEMS: usize = 16;

/// This many consecutive seeds call every built-in function between them.
pub const SEEDS_FOR_ALL_FUNCTIONS: u64 = 4;

/// Built-in functions of any floating-point type. `$` stands for a value of that type, `#` for its scalar, and `@` for
/// as many integers. A compiler may fuse `mad` or not, so its product is an exact one.
const FUNCTIONS: &str = "cbrt($) log1p($) rsqrt($) degrees($) radians($) exp($) exp2($) exp10($) expm1($) log($) \
    log2($) log10($) sqrt($) acos($) asin($) acosh(1+$) asinh($) cos($) cosh($) cospi($) hypot($,$) sin($) sinh($) \
    sinpi($) sincos($,&c) acospi($) asinpi($) atan($) atanpi($) atanh($) tan($) tanh($) atan2($,$) atan2pi($,$) \
    tanpi($) erf($) erfc($) pow($,$) pown($,@) powr($,$) rootn($,@) tgamma($) lgamma($) lgamma_r($,&whole) \
    mad($,2*sign($),$) mix($,$,$) mix($,$,#) smoothstep($,2+$,$) smoothstep(#,#+2,$) fma($,$,$) \
    fabs($) floor($) fract($,&c) ldexp($,@) fmod($,$)";

/// Those of `float` only.
const FLOAT_FUNCTIONS: &str = "native_sin($) native_cos($) native_tan($) native_exp($) native_exp2($) native_exp10($) \
    native_log($) native_log2($) native_log10($) native_sqrt($) native_rsqrt($) native_recip($) native_divide($,$) \
    native_powr($,$) half_sin($) half_cos($) half_tan($) half_exp($) half_exp2($) half_exp10($) half_log($) \
    half_log2($) half_log10($) half_sqrt($) half_rsqrt($) half_recip($) half_divide($,$) half_powr($,$)";

/// Those of at most four lanes.
const GEOMETRIC_FUNCTIONS: &str =
    "dot($,$) cross($,$) length($) distance($,$) normalize($) fast_length($) fast_distance($,$) fast_normalize($)";

const START: &str = "#define PRODUCT(x, y) x * y
#define LERP(x, y, t) ((x) + ((y) - (x)) * (t))
#define APPLY(place, operator, value) do { place operator##= value; } while (0)
uint next(uint *count) { return (*count)++ & 3; }
";

/// A program whose kernel is `k`.
pub struct Kernel {
    pub source: String,
    /// The type of each result, with the code that computes it.
    pub results: Vec<(Scalar, String)>,
}

impl Kernel {
    /// A kernel that computes in these types, each vector having one of these numbers of lanes.
    pub fn random(seed: u64, scalars: &[Scalar], widths: &[usize]) -> Self {
        let (functions, body, results) = Default::default();
        let random = fastrand::Rng::with_seed(seed);
        let mut writer = Writer { random, scalars, scalar: Scalar::Float, lanes: 1, functions, body, results };
        for (at, lanes) in widths.iter().enumerate() {
            writer.statements(scalars[(seed as usize + at) % scalars.len()], *lanes);
        }
        let all = [FUNCTIONS, FLOAT_FUNCTIONS, GEOMETRIC_FUNCTIONS].into_iter().flat_map(str::split_whitespace);
        for call in all.skip((seed % SEEDS_FOR_ALL_FUNCTIONS) as usize).step_by(SEEDS_FOR_ALL_FUNCTIONS as usize) {
            writer.built_in(call, widths);
        }
        let mut source = String::new();
        for (scalar, name) in [(Scalar::Half, "cl_khr_fp16"), (Scalar::Double, "cl_khr_fp64")] {
            source.extend(scalars.contains(&scalar).then(|| format!("#pragma OPENCL EXTENSION {name} : enable\n")));
        }
        let Writer { functions, body, results, .. } = writer;
        _ = write!(
            source,
            "{START}{functions}kernel void k(global uchar *out, global const float *in) {{
            out += get_global_id(0) * {RESULT_SIZE};\nin += get_global_id(0) * 64;\n{body}}}\n"
        );
        Self { source, results }
    }
}

struct Writer<'a> {
    random: fastrand::Rng,
    scalars: &'a [Scalar],
    /// The type of the current block.
    scalar: Scalar,
    lanes: usize,
    functions: String,
    body: String,
    results: Vec<(Scalar, String)>,
}

fn suffix(lanes: usize) -> String {
    if lanes == 1 { String::new() } else { lanes.to_string() }
}

impl Writer<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn type_name(&self, lanes: usize) -> String {
        format!("{}{}", self.scalar.name(), suffix(lanes))
    }

    /// Opens a block that has `a`, `b` and `c` of this type, its scalar `s`, and a small integer `i`.
    fn open(&mut self, scalar: Scalar, lanes: usize) {
        (self.scalar, self.lanes) = (scalar, lanes);
        let (of, element) = (self.type_name(lanes), scalar.name());
        let [a, b, c] = [0, 16, 32].map(|at| match lanes {
            1 => format!("in[{at}]"),
            _ => format!("convert_{of}(vload{lanes}(0, in + {at}))"),
        });
        _ = writeln!(self.body, "{{ {of} a = {a}, b = {b}, c = {c}; {element} s = in[48];");
        self.body += "int i = (as_int(in[49]) >> 4 & 3) + 2;\n";
    }

    /// Runs `code`, then stores `value`, which has the block's type.
    fn result(&mut self, code: &str, value: &str) {
        let (offset, lanes) = (self.results.len() * ITEMS * RESULT_SIZE, self.lanes);
        let stored =
            if self.scalar != Scalar::Half && self.random.usize(..8) == 0 { Scalar::Half } else { self.scalar };
        let to = format!("(global {} *)(out + {offset})", stored.name());
        let store = match lanes {
            _ if stored != self.scalar => format!("vstore_half{}({value}, 0, {to});", suffix(lanes)),
            1 => format!("*{to} = {value};"),
            _ => format!("vstore{lanes}({value}, 0, {to});"),
        };
        _ = writeln!(self.body, "{code} {store}");
        self.results.push((stored, format!("{}: {code} {store}", self.type_name(lanes))));
    }

    fn built_in(&mut self, call: &str, widths: &[usize]) {
        let is_among = |list: &str| list.split_whitespace().any(|it| it == call);
        let is_float = is_among(FLOAT_FUNCTIONS) || call.starts_with("fast_");
        let fits = |lanes: &usize| match call {
            "cross($,$)" => matches!(lanes, 3 | 4),
            _ => *lanes <= 4 || !is_among(GEOMETRIC_FUNCTIONS),
        };
        let lanes = self.pick(&widths.iter().copied().filter(fits).collect::<Vec<_>>());
        let scalar = if is_float { Scalar::Float } else { self.pick(self.scalars) };
        self.open(scalar, lanes);
        let mut operands = ["a", "b * s", "(c)"].into_iter();
        let call = call.chars().map(|letter| match letter {
            '$' => operands.next().unwrap_or("a").into(),
            '#' => "s".into(),
            '@' => "whole".into(),
            _ => letter.to_string(),
        });
        let code = format!("int{} whole = i; a = {};", suffix(lanes), call.collect::<String>());
        self.result(&code, "a");
        if code.contains("&c") {
            self.result("", "c");
        }
        self.body += "}\n";
    }

    fn statements(&mut self, scalar: Scalar, lanes: usize) {
        self.open(scalar, lanes);
        let (of, element, function) = (self.type_name(lanes), scalar.name(), format!("f{}", self.results.len()));
        let returned = self.expression(lanes, 2);
        _ = writeln!(
            self.functions,
            "{of} {function}({of} a, {of} b, {of} c, {element} s, int i) {{ return {returned}; }}"
        );
        _ = writeln!(
            self.body,
            "uint n = 0; {of} array[4] = {{a, b * c, c / s, a - b}}, *p = array;
            struct {{ char tag; {of} value[2]; }} record = {{.value = {{b, a * s + c}}}}, *q = &record;
            union {{ {of} value; {element} lanes[{lanes}]; }} both = {{c}};"
        );
        for _ in 0..4 {
            let (code, value) = self.statement(&function);
            self.result(&code, value);
        }
        self.result("", &format!("({of})(({element})(n + (p - array)))"));
        self.body += "}\n";
    }

    /// A statement, and an expression that shows what it did.
    fn statement(&mut self, function: &str) -> (String, &'static str) {
        const ARRAY: &str = "array[0] + array[1] - array[2] + array[3]";
        let (lanes, operator) = (self.lanes, self.pick(&["", "+", "-", "*", "/"]));
        let ([x, y], scalar) = ([3, 1].map(|depth| self.expression(lanes, depth)), self.expression(1, 2));
        let (value, condition) = (self.pick(&[&x, &x, &scalar]), self.condition(1));
        let (index, arithmetic) =
            (self.pick(&["n++ & 3", "next(&n)", "(n += 3) % 4", "i & 3"]), self.pick(&["+", "*"]));
        match self.random.usize(..14) {
            0 => (format!("array[{index}] {operator}= {value};"), ARRAY),
            1 => (format!("*p++ {operator}= {value};"), ARRAY),
            2 => (format!("q->value[{condition}] {operator}= {value};"), "record.value[0] - (*q).value[1]"),
            3 => (format!("both.lanes[i % {lanes}] {operator}= {scalar};"), "both.value"),
            4 => (format!("for (int j = 0; j < i; j++, n++) a {operator}= {value};"), "a"),
            5 => (format!("if ({condition}) b {operator}= {value}; else b = {y};"), "b"),
            6 => (format!("APPLY(c, {arithmetic}, {value});"), "c"),
            7 => (format!("a {operator}= {function}({x}, b, {y}, {scalar}, i + 1);"), "a"),
            8 => (format!("array[0] = array[1] {operator}= {x}, n++;"), ARRAY),
            9 => (format!("switch (i) {{ case 2: a {operator}= {value}; case 3: break; default: a = {y}; }}"), "a"),
            10 => (format!("i {arithmetic}= {condition} ? 1.25f : 0.75f; i = (i << 1 ^ i >> 1 | 1) % 4 + 2;"), "a * i"),
            11 if lanes > 1 => (format!("b.s10 {operator}= ({x}).s01 * ({scalar});"), "b"),
            12 if lanes > 1 && lanes != 3 => (format!("c.odd {operator}= ({x}).lo / ({y}).hi;"), "c"),
            _ => (format!("a {operator}= {value};"), "a"),
        }
    }

    /// An expression that is 0 or 1.
    fn condition(&mut self, depth: u32) -> String {
        let ([x, y], comparison) = ([(); 2].map(|()| self.expression(1, depth)), self.comparison());
        match self.random.usize(..4) {
            0 => format!("({x} {comparison} {y} {} i > 3)", self.pick(&["&&", "||"])),
            1 => format!("!({x} {comparison} {y})"),
            _ => format!("({x} {comparison} {y})"),
        }
    }

    fn comparison(&mut self) -> &'static str {
        self.pick(&["<", ">", "<=", ">=", "==", "!="])
    }

    /// A scalar that may stand beside a value of the block's type, and leaves that type as it is.
    fn constant(&mut self) -> &'static str {
        match self.scalar {
            Scalar::Half => self.pick(&["3", "i", "0.3h", "(half)0.7f"]),
            Scalar::Double => self.pick(&["3", "i", "0.3", "0.7f", "M_PI", "(1.0 / 3)"]),
            _ => self.pick(&["3", "i", "2u", "0.3f", "0x1p-2f", "M_PI_F", "(1.0f / 3)"]),
        }
    }

    /// A value of the block's type, or with one lane of its scalar. No operator outside brackets is weaker than `+`.
    fn expression(&mut self, lanes: usize, depth: u32) -> String {
        let (of, variable) = (self.type_name(lanes), self.pick(&["a", "b", "c"]));
        if depth == 0 {
            let swizzle: String = (0..lanes).map(|_| format!("{:x}", self.random.usize(..self.lanes))).collect();
            return match self.random.usize(..3) {
                0 if lanes == 1 => "s".into(),
                0 | 1 if lanes == self.lanes => variable.into(),
                _ if self.lanes == 1 => variable.into(),
                _ => format!("{variable}.s{swizzle}"),
            };
        }
        let [x, y] = [depth - 1, self.random.u32(..depth)].map(|depth| self.expression(lanes, depth));
        let (operator, other) = (self.pick(&["+", "-", "*", "*", "/"]), self.pick(self.scalars).name());
        match self.random.usize(..18) {
            0 => format!("-({x})"),
            1 => format!("{x} {operator} {}", self.constant()),
            2 => format!("{} {operator} ({x})", self.constant()),
            3 => format!("({x}) {operator} ({})", self.expression(1, depth - 1)),
            4 => format!("({} ? {x} : {y})", self.condition(depth - 1)),
            5 => format!("({x} {} {y} ? {y} : {x})", self.comparison()),
            6 => format!("PRODUCT({x}, {y})"),
            7 => format!("LERP({x}, {y}, s)"),
            8 if lanes == 1 => format!("({of})(({other})({x}) {operator} {y})"),
            8 => format!("convert_{of}(convert_{other}{lanes}({x}) {operator} i)"),
            9 => format!(
                "convert_{of}(convert_short{}_sat(fmin(fmax({x}, ({of})(-9)), ({of})(9)) * 100))",
                suffix(lanes)
            ),
            10 if lanes > 1 => {
                format!(
                    "({of})({})",
                    (0..lanes).map(|at| self.expression(1, u32::from(at == 0))).collect::<Vec<_>>().join(", ")
                )
            }
            11 => format!("((void)({y}), {x})"),
            12 => format!("({x} {operator} {y})"),
            13 => format!("sqrt(fabs({x}))"),
            _ => format!("{x} {operator} {y}"),
        }
    }
}
