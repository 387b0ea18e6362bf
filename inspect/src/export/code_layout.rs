//! Lays statements out in lines, and lines in functions.

const COLUMNS: usize = 120;

/// Compilers take far longer over one long function than over many short ones.
const LINES_PER_FUNCTION: usize = 300;

#[derive(Default)]
pub(super) struct Listing {
    parts: Vec<String>,
    current: String,
    lines: usize,
    /// How many blocks are open.
    depth: usize,
    pub calls: u64,
    pub checks: u64,
}

impl Listing {
    /// Adds a statement, broken after commas where it is too long.
    pub fn add(&mut self, statement: &str) {
        let mut line = " ".repeat(4 + 4 * self.depth);
        for piece in pieces(statement) {
            if line.len() + piece.trim_end().len() > COLUMNS && !line.trim().is_empty() {
                self.push(&std::mem::replace(&mut line, " ".repeat(8 + 4 * self.depth)));
            }
            line.push_str(piece);
        }
        self.push(&line);
    }

    /// Begins a block, such as a loop.
    pub fn open(&mut self, head: &str) {
        self.add(&format!("{head} {{"));
        self.depth += 1;
    }

    /// Ends the block.
    pub fn close(&mut self) {
        self.depth -= 1;
        self.add("}");
    }

    /// Leaves an empty line.
    pub fn paragraph(&mut self) {
        if !self.current.is_empty() && !self.current.ends_with("\n\n") {
            self.current.push('\n');
        }
    }

    /// Begins another function, if this one is long.
    pub fn allow_break(&mut self) {
        if self.lines >= LINES_PER_FUNCTION && (self.current.ends_with("\n\n") || self.lines >= 2 * LINES_PER_FUNCTION)
        {
            self.end_part();
        }
    }

    /// The body of each function.
    pub fn parts(mut self) -> Vec<String> {
        self.end_part();
        self.parts
    }

    fn end_part(&mut self) {
        if std::mem::take(&mut self.lines) > 0 {
            self.parts.push(format!("{}\n", std::mem::take(&mut self.current).trim_end()));
        }
    }

    fn push(&mut self, line: &str) {
        self.current.extend([line.trim_end(), "\n"]);
        self.lines += 1;
    }
}

/// Cuts a statement after each comma and space that is outside string literals, and outside braces unless what is
/// between them is long.
fn pieces(statement: &str) -> impl Iterator<Item = &str> {
    let (mut quoted, mut escaped, mut previous, mut braces, mut length) = (false, false, ' ', 0, 0);
    statement.split_inclusive(move |c| {
        let cuts = !quoted && previous == ',' && c == ' ' && (braces == 0 || length > COLUMNS - 30);
        quoted ^= c == '"' && !escaped;
        braces += if quoted { 0 } else { i32::from(c == '{') - i32::from(c == '}') };
        (escaped, previous, length) = (c == '\\' && !escaped, c, if cuts { 0 } else { length + 1 });
        cuts
    })
}
