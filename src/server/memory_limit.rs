//! The size of the memory budget: `limits.memory`, or else half of what the process may use.
//!
//! The other half is for what no caller chooses, such as the catalog, and for connections' buffers.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use crate::api::memory;
use crate::config::Config;

/// The budget where no cgroup limits the process.
const WITHOUT_CGROUP: usize = 2 << 30;

pub(super) fn apply(config: &Config) {
    static DEFAULT: LazyLock<usize> = LazyLock::new(|| {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        cgroup_limit(Path::new("/sys/fs/cgroup"), &groups).map_or(WITHOUT_CGROUP, |it| it / 2)
    });
    memory::set_limit(config.limits.memory_bytes().unwrap_or_else(|| *DEFAULT));
}

/// The lowest limit on the process's cgroup or any above it. `groups` is `/proc/self/cgroup`.
fn cgroup_limit(root: &Path, groups: &str) -> Option<usize> {
    /// Version 1 spells "no limit" as a huge number, and version 2 as `max`.
    const UNLIMITED: usize = usize::MAX >> 2;
    let files = groups.lines().flat_map(|line| {
        let (folder, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("", "memory.max", group),
            [_, "memory", group] => ("memory", "memory.limit_in_bytes", group),
            _ => return Vec::new(),
        };
        let levels = Path::new(group.trim_start_matches('/')).ancestors();
        levels
            .map(|level| root.join(folder).join(level).join(file))
            .collect()
    });
    files
        .filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok())
        .filter(|limit| *limit < UNLIMITED)
        .min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_either_cgroup_version_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pods/memory.max", "3000\n"),
            ("pods/web/memory.max", "max\n"),
            ("free/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/web/memory.limit_in_bytes", "2000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        for (groups, want) in [
            ("0::/pods/web\n", Some(3000)),
            ("0::/free\n", None),
            ("5:cpu:/pods\n4:memory:/web\n0::/\n", Some(2000)),
            ("4:memory:/\n", None),
            ("", None),
        ] {
            assert_eq!(cgroup_limit(root.path(), groups), want, "{groups}");
        }
    }
}
