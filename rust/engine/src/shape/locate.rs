//! The places of nodes that Avro's or Protobuf's own decoder has made.

use super::Shape;
use super::place::{Place, PlaceId, ROOT};
use crate::document::{Kinds, Node, same_name};

/// After a given node, a depth tells the parent, and below that a slot tells the field.
#[inline(always)]
fn is_of(place: &Place, node: &Node<'_>) -> bool {
    place.slot == node.detail
        && place.depth == node.depth
        && (!node.is_entry
            || (!node.shadowed && place.name.as_deref().is_some_and(|own| same_name(own, node.name))))
}

impl Shape {
    #[inline]
    pub(super) fn locate(&mut self, nodes: &mut [Node<'_>]) -> Option<()> {
        nodes.first_mut()?.place = ROOT;
        let (mut before, mut at) = (ROOT, 1);
        while let Some(node) = nodes.get(at) {
            let mut id = self.places.get(usize::from(before))?.next;
            if !is_of(self.places.get(usize::from(id))?, node) {
                id = self.follow(before, nodes, at)?;
            }
            // Places mostly follow each other as they were added, and such a run needs no look-up that waits for another.
            let mut run = nodes.get_mut(at..)?.iter_mut().zip(self.places.get(usize::from(id)..)?);
            let mut pair = run.next();
            while let Some((node, place)) = pair {
                (node.place, before) = (id, id);
                (id, at) = (id + 1, at + 1);
                let goes_on = place.next == id;
                pair = run.next().filter(|(node, place)| goes_on && is_of(place, node));
            }
        }
        Some(())
    }

    /// The place of a node that is not the one that followed `before` last time. Here `next` is the following node's
    /// place, and `first` the one before that, since a loop has two ways on.
    #[inline(never)]
    fn follow(&mut self, before: PlaceId, nodes: &[Node<'_>], at: usize) -> Option<PlaceId> {
        // A repeated name would be counted twice, and a rule must not see the earlier one.
        let node = nodes.get(at).filter(|node| !node.shadowed && node.depth > 0)?;
        let mut id = self.places.get(usize::from(before))?.first;
        if !is_of(self.places.get(usize::from(id))?, node) {
            let parent = nodes.get(..at)?.iter().rfind(|earlier| earlier.depth < node.depth)?;
            let name = (parent.data.kind() != Kinds::ARRAY).then_some(node.name);
            id = self.find_or_add(parent.place, name, node.detail)?;
        }
        let before = self.places.get_mut(usize::from(before))?;
        (before.first, before.next) = (before.next, id);
        Some(id)
    }
}
