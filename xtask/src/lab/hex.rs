//! Hexadecimal text, for names, tokens and checksums.

/// Random hexadecimal digits, two for each of `bytes`.
pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    aws_lc_rs::rand::fill(&mut random).expect("the system has a source of randomness");
    hex(&random)
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
