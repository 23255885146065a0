//! LZF, with which Redis compresses long strings.

/// Replaces `out` with the expansion of `input`, or gives `None` unless that is exactly `length` bytes.
pub(crate) fn expand(mut input: &[u8], length: usize, out: &mut Vec<u8>) -> Option<()> {
    out.clear();
    while let Some(&control) = input.split_off_first() {
        let control = usize::from(control);
        if control < 32 {
            out.extend_from_slice(input.split_off(..=control)?);
        } else {
            let mut count = (control >> 5) + 2;
            if count == 9 {
                count += usize::from(*input.split_off_first()?);
            }
            let distance = ((control & 31) << 8) + usize::from(*input.split_off_first()?) + 1;
            let start = out.len().checked_sub(distance)?;
            // A reference may reach into its own output, which repeats the pattern.
            while count > 0 {
                let step = count.min(out.len() - start);
                out.extend_from_within(start..start + step);
                count -= step;
            }
        }
        if out.len() > length {
            return None;
        }
    }
    (out.len() == length).then_some(())
}
