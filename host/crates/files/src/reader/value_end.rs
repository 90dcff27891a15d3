//! Finds where a JSON value ends by its brackets, or by the indentation if those are broken. Whether it is
//! valid is for the parser to say.

pub(super) struct ValueEnd {
    /// How far into its line the value starts, unless another is before it there.
    column: Option<usize>,
    is_in_array: bool,
    depth: u64,
    /// A bit for each open bracket, from the innermost on, which is set for an object.
    objects: u128,
    is_in_string: bool,
    is_escaped: bool,
    /// The last byte outside strings that isn't blank.
    last: u8,
    /// How far into its line the next byte is, if only blanks are before it.
    indent: Option<usize>,
    is_broken: bool,
}

impl ValueEnd {
    pub fn new(column: Option<usize>, is_in_array: bool) -> Self {
        Self {
            column,
            is_in_array,
            depth: 0,
            objects: 0,
            is_in_string: false,
            is_escaped: false,
            last: 0,
            indent: None,
            is_broken: false,
        }
    }

    /// Whether it is broken, with no indentation to go by.
    pub fn is_lost(&self) -> bool {
        self.is_broken && self.column.is_none()
    }

    /// That of the place where looking stopped.
    pub fn indent(&self) -> Option<usize> {
        self.indent
    }

    /// Where the value ends in `bytes`, which follow those of the last call.
    pub fn find(&mut self, bytes: &[u8]) -> Option<usize> {
        for (at, &byte) in bytes.iter().enumerate() {
            let ends = if self.is_broken {
                None
            } else if self.is_in_string {
                self.in_string(byte);
                None
            } else {
                self.outside_string(byte)
            };
            if let Some(taken) = ends {
                self.indent = None;
                return Some(at + taken);
            }
            if self.is_broken && (self.is_lost() || self.starts_next(byte)) {
                return Some(at);
            }
            self.indent = match byte {
                b'\n' => Some(0),
                b' ' | b'\t' => self.indent.map(|indent| indent + 1),
                _ => None,
            };
        }
        None
    }

    #[inline]
    fn in_string(&mut self, byte: u8) {
        self.is_broken = byte == b'\n';
        self.is_in_string = byte != b'"' || self.is_escaped;
        self.is_escaped = byte == b'\\' && !self.is_escaped;
    }

    /// `Some(1)` if the value ends with `byte`, and `Some(0)` if it has ended before it.
    #[inline]
    fn outside_string(&mut self, byte: u8) -> Option<usize> {
        let is_in_object = self.objects & 1 == 1;
        match byte {
            b',' | b']' | b'{' | b'\n' if self.depth == 0 && self.last != 0 => return Some(0),
            b' ' | b'\t' | b'\r' | b'\n' => return None,
            b'"' => self.is_in_string = true,
            b'{' | b'[' => {
                let may_open =
                    if is_in_object { self.last == b':' } else { matches!(self.last, b'[' | b',') };
                self.is_broken = byte == b'{' && !may_open && (1..128).contains(&self.depth);
                self.depth += 1;
                self.objects = self.objects << 1 | u128::from(byte == b'{');
            }
            b'}' | b']' if self.depth > 0 => {
                self.is_broken = is_in_object != (byte == b'}');
                self.depth -= 1;
                self.objects >>= 1;
                if self.depth == 0 && !self.is_broken {
                    return Some(1);
                }
            }
            _ => {}
        }
        self.last = byte;
        None
    }

    /// Whether `byte` starts the record after a broken one, or ends their array.
    fn starts_next(&self, byte: u8) -> bool {
        let (Some(indent), Some(column)) = (self.indent, self.column) else { return false };
        match byte {
            b'{' => indent <= column,
            b']' => self.is_in_array && indent < column.max(1),
            _ => false,
        }
    }
}
