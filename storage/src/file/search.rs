//! Searches of the sorted tokens at which sections and blocks end.

use gyre_ring::Token;

use crate::read::Target;

/// The first of some sorted ends that the target does not follow. Their tokens settle most
/// searches; `followed` is asked only among those with the target's own token.
#[inline]
pub(super) fn search<T>(
    ends: &[T],
    span: (Token, Token),
    token: impl Fn(&T) -> Token,
    target: &Target,
    followed: impl Fn(usize) -> bool,
) -> usize {
    let mut low = first_reaching(ends, span, &token, target.key.token);
    if ends.get(low).is_none_or(|end| token(end) > target.key.token) {
        return low;
    }
    let mut high = low + ends[low..].partition_point(|end| token(end) == target.key.token);
    while low < high {
        let middle = low.midpoint(high);
        if followed(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// The first of some sorted ends, all within `span`, whose token is not less than `wanted`.
///
/// Tokens are spread evenly, so it is nearly always a step or two from where a straight line puts
/// it. A binary search would miss the processor's cache at most of its steps.
#[inline]
pub(super) fn first_reaching<T>(
    ends: &[T],
    span: (Token, Token),
    token: impl Fn(&T) -> Token,
    wanted: Token,
) -> usize {
    const NEAR: usize = 8;
    let mut at = estimate(wanted, span, ends.len());
    for _ in 0..NEAR {
        match (at.checked_sub(1).map(|before| token(&ends[before])), ends.get(at).map(&token)) {
            (_, Some(here)) if here < wanted => at += 1,
            (Some(before), _) if before >= wanted => at -= 1,
            _ => return at,
        }
    }
    ends.partition_point(|end| token(end) < wanted)
}

/// Where `token` lies in `span`, on a scale from 0 to `last`.
#[inline]
pub(super) fn estimate(token: Token, span: (Token, Token), last: usize) -> usize {
    let fraction = (token.0 as f64 - span.0.0 as f64) / (span.1.0 as f64 - span.0.0 as f64);
    ((fraction * last as f64) as usize).min(last)
}
