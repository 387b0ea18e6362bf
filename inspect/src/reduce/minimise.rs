//! Minimises a list by delta debugging: it tries to remove ever shorter runs of items.

/// Gives the items that must stay. `still_fails` is asked about each shorter list, and the last one that it accepted
/// is the result. The end goes first, since later items depend on earlier ones.
pub(super) fn keep_needed<T: Clone, E>(
    mut items: Vec<T>,
    mut still_fails: impl FnMut(&[T]) -> Result<bool, E>,
) -> Result<Vec<T>, E> {
    let mut run = items.len();
    while run > 0 {
        let mut end = items.len();
        while end > 0 {
            let start = end.saturating_sub(run);
            let shorter = [&items[..start], &items[end..]].concat();
            if still_fails(&shorter)? {
                items = shorter;
            }
            end = start;
        }
        run = if run == 1 { 0 } else { run.min(items.len()).div_ceil(2) };
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_two_far_items_in_few_tries() {
        let mut tries = 0;
        let kept = keep_needed((0..700).collect(), |items: &[u32]| {
            tries += 1;
            Ok::<_, ()>(items.contains(&13) && items.contains(&611))
        });
        assert_eq!(kept, Ok(vec![13, 611]));
        assert!(tries < 50, "{tries} tries");
    }
}
