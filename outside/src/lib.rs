//! Low-level code that knows nothing of understudy.

/// The offset and the size of the smallest aligned load that holds some bits and stays inside their struct.
pub fn load_window(first_bit: i64, width: i64, struct_size: i64) -> Option<(i64, i64)> {
    let mut windows = [1, 2, 4, 8]
        .into_iter()
        .map(|size| (first_bit / (8 * size) * size, size));
    windows.find(|(offset, size)| {
        first_bit + width <= 8 * (offset + size) && offset + size <= struct_size
    })
}

/// `jmp rel32`, for i386.
pub fn jump(from: u32, to: u32) -> Vec<u8> {
    [
        &[0xe9][..],
        &to.wrapping_sub(from).wrapping_sub(5).to_le_bytes(),
    ]
    .concat()
}

/// The return addresses along a chain of 64-bit frame records.
pub fn callers(first_record: u64, read: impl Fn(u64) -> Option<u64>) -> Vec<u64> {
    let records = std::iter::successors(Some(first_record), |record| {
        read(*record).filter(|next| next > record)
    });
    records
        .map_while(|record| read(record.wrapping_add(8)))
        .collect()
}
