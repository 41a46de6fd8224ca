//! Records in small groups: all of a group's values are decoded, and then each record is judged.
//!
//! The code for one whole record is more than a processor's instruction caches hold. That of either stage fits.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;

use crate::document::Schemas;
use crate::plan::{Early, Explain, Plan, Scratch};
use crate::record::{Header, Part, Record};
use crate::verdict::Verdict;

pub const GROUP: usize = 8;
/// A group ends early here, so that its nodes stay in the data cache.
const GROUP_BYTES: usize = 4096;

/// A record that is ready to be judged, once.
pub struct Pending<'a> {
    pub plan: &'a Arc<Plan>,
    pub record: Record<'a>,
    schemas: &'a Schemas,
    early: Early<'a>,
}

/// Calls `each` for the records in order. `borrow` makes one of a source, with space for its headers.
#[inline]
pub fn for_each<'s, Source>(
    mut sources: impl Iterator<Item = (&'s Arc<Plan>, &'s Schemas, Source)>,
    borrow: impl for<'r> Fn(Source, &'r mut Vec<Header<'s>>) -> Record<'r>,
    scratch: &mut Scratch,
    mut each: impl FnMut(&mut Pending<'_>, &mut Scratch) -> ControlFlow<()>,
) {
    let (mut arena, mut headers) = (Bump::new(), [const { Vec::new() }; GROUP]);
    loop {
        arena.reset();
        let (mut group, mut bytes) = (ArenaVec::with_capacity_in(GROUP, &arena), 0);
        for (headers, (plan, schemas, source)) in headers.iter_mut().zip(&mut sources) {
            group.push(Pending { plan, record: borrow(source, headers), schemas, early: Early::default() });
            bytes += group.last_mut().map_or(0, |pending| pending.decode(&arena, scratch));
            if bytes >= GROUP_BYTES {
                break;
            }
        }
        if group.is_empty() || group.iter_mut().any(|pending| each(pending, scratch).is_break()) {
            return;
        }
    }
}

impl<'a> Pending<'a> {
    /// Gives the size of the value. After a panic, that is left to the reference.
    #[inline]
    fn decode(&mut self, arena: &'a Bump, scratch: &mut Scratch) -> usize {
        let Self { plan, record, schemas, early } = self;
        if catch_unwind(AssertUnwindSafe(|| plan.decode(record, schemas, arena, scratch, early))).is_err() {
            scratch.renew();
            *early = Early::default();
        }
        record.value.map_or(0, <[u8]>::len)
    }

    /// Fills in a new verdict. A record that makes the engine or a library panic is blocked, with none of its parts.
    #[inline]
    pub fn judge(&mut self, explain: Explain, scratch: &mut Scratch, verdict: &mut Verdict) {
        let Self { plan, record, schemas, early } = self;
        if catch_unwind(AssertUnwindSafe(|| plan.judge(record, early, schemas, explain, scratch, verdict)))
            .is_err()
        {
            scratch.renew();
            *verdict = Verdict::default();
            verdict.block("the engine failed on this record, which is a bug in Tidegate".into());
            Part::ALL.into_iter().for_each(|part| verdict.leave_out(part));
        }
    }
}

impl Plan {
    /// One record alone.
    pub fn evaluate(
        self: &Arc<Self>,
        record: &Record<'_>,
        schemas: &Schemas,
        explain: Explain,
        scratch: &mut Scratch,
    ) -> Verdict {
        let (arena, mut verdict) = (Bump::new(), Verdict::default());
        let mut pending = Pending { plan: self, record: *record, schemas, early: Early::default() };
        pending.decode(&arena, scratch);
        pending.judge(explain, scratch, &mut verdict);
        verdict
    }
}
