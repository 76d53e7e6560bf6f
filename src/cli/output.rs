//! Writes to the terminal. Unlike `println!`, nothing here panics when the reader has gone.

use std::io::{self, ErrorKind, IsTerminal, Write};

use super::Failure;
use crate::api::text;

/// Writes a result to stdout, exactly as given.
pub(super) fn print(text: &str) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::new(format!(
            "cannot write to standard output: {error}"
        ))),
        _ => Ok(()),
    }
}

/// Writes lines to stderr, without any control characters that they quote.
pub(super) fn note(message: &str) {
    let lines: String = message
        .lines()
        .map(|line| text::printable(line) + "\n")
        .collect();
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// Aligns rows in columns, as kubectl does. The first row is the heading.
pub(super) fn table(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded =
            |(cell, &width): (&String, &usize)| format!("{:width$}   ", text::printable(cell));
        row.iter()
            .zip(&widths)
            .map(padded)
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}

/// A [`table`] of a heading and its rows.
pub(super) fn table_of(heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let heading = heading.iter().map(|it| (*it).to_owned()).collect();
    table(&[heading].into_iter().chain(rows).collect::<Vec<_>>())
}

/// A length of time in one unit, such as `90s` or `3h`.
pub(super) fn age(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        _ => format!("{}h", seconds / 3600),
    }
}

pub(super) fn wants_colour(stream: &impl IsTerminal) -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    !is_set("NO_COLOR") && (stream.is_terminal() || is_set("CLICOLOR_FORCE"))
}
