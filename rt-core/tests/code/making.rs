//! Images that no compiler would write. The fuzzers make their seeds with these too.

/// `file` with `bytes` written at `offset`.
pub fn patched(file: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[offset..][..bytes.len()].copy_from_slice(bytes);
    file
}

/// A plain bundle of these ids and contents.
pub fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut table = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &entries.len().to_le_bytes()].concat();
    let mut offset = table.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    for (id, contents) in entries {
        table.extend([offset, contents.len(), id.len()].map(usize::to_le_bytes).as_flattened());
        table.extend(id.bytes());
        offset += contents.len();
    }
    table.extend(entries.iter().flat_map(|(_, contents)| *contents));
    table
}

/// A compressed bundle of this version, whose method is 0 for zlib or 1 for zstd.
pub fn compressed(version: u8, method: u8, data: &[u8], plain_bytes: usize) -> Vec<u8> {
    let sizes = match version {
        1 => (plain_bytes as u32).to_le_bytes().to_vec(),
        2 => [24 + data.len(), plain_bytes].map(|size| (size as u32).to_le_bytes()).concat(),
        _ => [32 + data.len(), plain_bytes].map(usize::to_le_bytes).concat(),
    };
    [&b"CCOB"[..], &[version, 0, method, 0], &sizes, &[0; 8], data].concat()
}

/// Our clang cannot be made to write zlib.
pub fn with_zlib(version: u8, plain: &[u8]) -> Vec<u8> {
    compressed(version, 0, &miniz_oxide::deflate::compress_to_vec_zlib(plain, 6), plain.len())
}

fn word_at(file: &[u8], at: usize) -> usize {
    u32::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize
}

/// Where a fixture has the offset and the size of its first section, which is its note.
fn note_place(object: &[u8]) -> usize {
    word_at(object, 40) + 64 + 24
}

/// A fixture's MessagePack.
pub fn metadata_of(object: &[u8]) -> &[u8] {
    let note = word_at(object, note_place(object));
    &object[note + 20..][..word_at(object, note + 4)]
}

/// A fixture whose note is replaced by a new one at its end.
pub fn with_metadata(object: &[u8], metadata: &[u8]) -> Vec<u8> {
    let header = [7, metadata.len() as u32, 32].map(u32::to_le_bytes);
    let mut file = [object, header.as_flattened(), b"AMDGPU\0\0", metadata].concat();
    file.resize(file.len().next_multiple_of(4), 0);
    let place = [object.len(), file.len() - object.len()].map(usize::to_le_bytes);
    patched(&file, note_place(object), place.as_flattened())
}
