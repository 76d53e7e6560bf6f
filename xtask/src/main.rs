//! The development tasks that cargo lacks, built without the tests' dependencies. `cargo load` runs this.

fn main() -> anyhow::Result<()> {
    xtask::cli::run()
}
