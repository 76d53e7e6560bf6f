//! Finds where one JSON value ends, in input that arrives in pieces.
//!
//! Maps and lists are crossed 64 bytes at a time: vector comparisons give one bit for each quote,
//! backslash and bracket, and arithmetic on those bits tells which brackets lie outside strings.

use wide::u8x16;

const BLOCK: usize = 64;

/// How far the value at the start of a growing buffer has been read, so no byte is read twice.
#[derive(Debug, Default)]
pub(crate) struct Scan {
    /// After a backslash that ends the buffer, this is past its end.
    position: usize,
    depth: usize,
    in_string: bool,
}

impl Scan {
    /// The length of the value, after which the scan starts afresh; `None` if more is needed.
    pub(crate) fn end_of_value(&mut self, buffer: &[u8]) -> Option<usize> {
        let end = match buffer.first()? {
            b'{' | b'[' => self.end_of_nested(buffer),
            b'"' => self.end_of_string(buffer),
            _ => self.end_of_word(buffer),
        }?;
        *self = Self::default();
        Some(end)
    }

    fn end_of_word(&mut self, buffer: &[u8]) -> Option<usize> {
        while !matches!(buffer.get(self.position)?, b'}' | b']' | b',' | ..=b' ') {
            self.position += 1;
        }
        Some(self.position)
    }

    fn end_of_string(&mut self, buffer: &[u8]) -> Option<usize> {
        self.position = self.position.max(1);
        loop {
            let rest = buffer.get(self.position..)?;
            let Some(offset) = memchr::memchr2(b'"', b'\\', rest) else {
                self.position = buffer.len();
                return None;
            };
            if rest[offset] == b'"' {
                return Some(self.position + offset + 1);
            }
            self.position += offset + 2;
        }
    }

    fn end_of_nested(&mut self, buffer: &[u8]) -> Option<usize> {
        loop {
            let rest = buffer.get(self.position..).filter(|it| !it.is_empty())?;
            let (length, mut padded) = (rest.len().min(BLOCK), [b' '; BLOCK]);
            let marks = Marks::of(rest.first_chunk().unwrap_or_else(|| {
                padded[..length].copy_from_slice(rest);
                &padded
            }));
            let escapes = escapes(marks.backslashes);
            let plain = !(escapes << 1);
            let quoted = between_pairs(marks.quotes & plain, self.in_string);
            let outside = plain & !quoted;
            if let Some(offset) = self.follow(marks.opening & outside, marks.closing & outside) {
                return Some(self.position + offset + 1);
            }
            self.in_string = quoted >> (BLOCK - 1) == 1;
            self.position += length + usize::from(escapes >> (length - 1) == 1);
        }
    }

    /// The offset of the bracket that closes the value, if it is among these.
    fn follow(&mut self, opening: u64, closing: u64) -> Option<usize> {
        let mut brackets = opening | closing;
        while brackets != 0 {
            let offset = brackets.trailing_zeros();
            self.depth = self.depth + 2 * (opening >> offset & 1) as usize - 1;
            if self.depth == 0 {
                return Some(offset as usize);
            }
            brackets &= brackets - 1;
        }
        None
    }
}

/// One bit for each byte of a block, the first byte's lowest.
#[derive(Default)]
struct Marks {
    quotes: u64,
    backslashes: u64,
    opening: u64,
    closing: u64,
}

impl Marks {
    fn of(block: &[u8; BLOCK]) -> Self {
        let mut marks = Self::default();
        for (index, lane) in block.as_chunks::<16>().0.iter().enumerate() {
            let find = |among: u8x16, byte: u8| {
                u64::from(among.simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * index)
            };
            let lane = u8x16::from_array(*lane);
            // Square brackets differ from braces in this one bit.
            let as_braces = lane | u8x16::splat(0x20);
            marks.quotes |= find(lane, b'"');
            marks.backslashes |= find(lane, b'\\');
            marks.opening |= find(as_braces, b'{');
            marks.closing |= find(as_braces, b'}');
        }
        marks
    }
}

/// The backslashes that are not themselves escaped.
fn escapes(mut backslashes: u64) -> u64 {
    let mut escapes = 0;
    while backslashes != 0 {
        let first = backslashes & backslashes.wrapping_neg();
        escapes |= first;
        backslashes &= !(first | first << 1);
    }
    escapes
}

/// Sets the bits from each opening quote up to its closing one.
fn between_pairs(quotes: u64, begins_inside: bool) -> u64 {
    let toggles = quotes ^ u64::from(begins_inside);
    [1, 2, 4, 8, 16, 32]
        .iter()
        .fold(toggles, |bits, shift| bits ^ bits << shift)
}
