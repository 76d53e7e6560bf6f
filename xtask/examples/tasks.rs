//! What `cargo xtask` runs. Cargo gives an example the same features as the tests, so neither builds the
//! other's dependencies again.

fn main() -> anyhow::Result<()> {
    xtask::cli::run()
}
