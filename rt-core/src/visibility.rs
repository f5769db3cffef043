//! The variables that hide and reorder GPUs.

use alloc::{format, string::String, vec::Vec};

/// The name by which a visibility list may pick a GPU.
pub(crate) fn uuid(unique_id: u64) -> String {
    format!("GPU-{unique_id:016x}")
}

/// What an entry does that names a GPU again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Repeat {
    /// ROCr: amd_filter_device.cpp.
    EndsTheList,
    /// clr: rocdevice.cpp.
    IsSkipped,
}

/// Picks from `gpus` by a list of indices and UUIDs, which may be shortened.
///
/// As in AMD's and NVIDIA's runtimes, the list ends at the first entry that names no GPU, so `-1`
/// and the empty list hide them all.
pub(crate) fn select<T>(
    list: &str,
    repeat: Repeat,
    gpus: Vec<T>,
    unique_id: impl Fn(&T) -> u64,
) -> Vec<T> {
    let uuids: Vec<_> = gpus.iter().map(|gpu| uuid(unique_id(gpu)).to_ascii_lowercase()).collect();
    let index_of = |entry: &str| {
        let entry = entry.to_ascii_lowercase();
        if entry.strip_prefix("gpu-").is_none_or(str::is_empty) {
            return entry.parse().ok().filter(|&index| index < uuids.len());
        }
        let mut matches = (0..uuids.len()).filter(|&index| uuids[index].starts_with(&entry));
        matches.next().filter(|_| matches.next().is_none())
    };
    let mut gpus: Vec<_> = gpus.into_iter().map(Some).collect();
    let entries = list.split(',').map(crate::settings::unquoted);
    let picked = entries.map_while(index_of).map(|index| gpus[index].take());
    picked.take_while(|gpu| gpu.is_some() || repeat == Repeat::IsSkipped).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_as_people_write_them() {
        let (a, b, c) = (0x1234_0000_0000_00aa, 0x1235_0000_0000_00bb, 0xfe00_0000_0000_00cc);
        let cases: [(&str, &[u64]); 13] = [
            ("2,0", &[c, a]),
            (" 1 , 2 ", &[b, c]),
            ("\"0,1\"", &[a, b]),
            ("1\r", &[b]),
            ("0,", &[a]),
            ("1,1,0", &[b, a]),
            ("0,7,1", &[a]),
            ("", &[]),
            ("-1", &[]),
            ("GPU-fe000000000000cc,0", &[c, a]),
            ("gpu-FE", &[c]),
            ("GPU-123", &[]),
            ("GPU-", &[]),
        ];
        for (list, expected) in cases {
            assert_eq!(
                select(list, Repeat::IsSkipped, [a, b, c].into(), |&id| id),
                expected,
                "{list:?}"
            );
        }
        assert_eq!(select("1,1,0", Repeat::EndsTheList, [a, b, c].into(), |&id| id), [b]);
    }
}
