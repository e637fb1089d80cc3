//! Finds where the digests of several replicas differ.

use super::digest::{Chunk, Digest};
use super::span::{Edge, Span};

/// Takes from `spans` what all `digests` of them tell of, which is never nothing, and returns the parts
/// of that in which they differ. `None` if a digest is not one of these spans.
pub fn compare(spans: &mut Vec<Span>, digests: &[Digest]) -> Option<Vec<Span>> {
    let mut lists: Vec<&[Chunk]> = digests.iter().map(|digest| &digest.chunks[..]).collect();
    let (mut differing, mut span, mut from) = (Vec::<Span>::new(), 0, spans.first()?.from.clone());
    let mut is_first = true;
    while span < spans.len() {
        let (last, is_same) = match next_common(&mut lists) {
            Some(common) => common,
            None if !is_first => break,
            // They have no edge in common, so as far as all reach, they differ.
            None => {
                let lasts = digests.iter().map(|digest| digest.chunks.last());
                (lasts.min_by_key(|last| last.map(place))??, false)
            }
        };
        let start = Edge::At(from.clone());
        if last.span != span || last.end <= start || last.end > spans[span].to {
            return None;
        }
        match differing.last_mut() {
            _ if is_same => {}
            Some(before) if before.to == start => before.to = last.end.clone(),
            _ => differing.push(Span { from: from.clone(), to: last.end.clone() }),
        }
        is_first = false;
        match &last.end {
            Edge::At(end) if last.end != spans[span].to => from = end.clone(),
            _ => {
                span += 1;
                from = spans.get(span).map_or(from, |next| next.from.clone());
            }
        }
    }
    spans.drain(..span);
    if let Some(first) = spans.first_mut() {
        first.from = from;
    }
    Some(differing)
}

fn place(chunk: &Chunk) -> (usize, &Edge) {
    (chunk.span, &chunk.end)
}

/// Takes chunks up to the next edge that all lists have. Returns one that ends there, and whether the
/// lists were the same that far. If there is no such edge, some list is left empty.
fn next_common<'a>(lists: &mut [&'a [Chunk]]) -> Option<(&'a Chunk, bool)> {
    let mut is_same = true;
    loop {
        let mut furthest = lists.first()?.first()?;
        for list in &*lists {
            furthest = std::cmp::max_by_key(furthest, list.first()?, |chunk| place(chunk));
        }
        if lists.iter().all(|list| place(&list[0]) == place(furthest)) {
            is_same &= lists.iter().all(|list| list[0].hash == furthest.hash);
            lists.iter_mut().for_each(|list| *list = &list[1..]);
            return Some((furthest, is_same));
        }
        is_same = false;
        lists
            .iter_mut()
            .for_each(|list| *list = &list[list.partition_point(|chunk| place(chunk) < place(furthest))..]);
    }
}
