//! The host's cost of instantiating and replaying graphs.

pub fn run(_with_amd: bool) -> anyhow::Result<()> {
    Ok(())
}
