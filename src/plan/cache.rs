//! The plans that a thread has used lately. A plan holds no value, attribute or address, so none can go stale.

use std::cell::RefCell;
use std::rc::Rc;

use super::order::Order;
use super::outline::Outline;
use super::storage::Storage;

/// The cache holds no more plans than this, and no more ops unless one plan has them all.
const PLANS: usize = 64;
const OPS: usize = 1 << 16;

pub struct Plan {
    pub outline: Outline,
    pub order: Order,
    pub storage: Storage,
}

thread_local! {
    /// The latest is last.
    static PLANS_USED: RefCell<Vec<Rc<Plan>>> = const { RefCell::new(Vec::new()) };
}

impl Plan {
    /// The plan for an outline, and whether it was in the cache.
    pub fn of(outline: &Outline) -> (Rc<Self>, bool) {
        let take =
            |plans: &mut Vec<Rc<Self>>| Some(plans.remove(plans.iter().rposition(|plan| plan.outline == *outline)?));
        // While the thread is ending there is no cache.
        let known = PLANS_USED.try_with(|plans| take(&mut plans.borrow_mut())).ok().flatten();
        let was_known = known.is_some();
        let plan = known.unwrap_or_else(|| {
            let order = Order::of(outline);
            Rc::new(Self { outline: outline.clone(), storage: Storage::of(outline, &order), order })
        });
        _ = PLANS_USED.try_with(|plans| {
            let plans = &mut *plans.borrow_mut();
            plans.push(Rc::clone(&plan));
            let ops = |plans: &[Rc<Self>]| plans.iter().map(|plan| plan.outline.ops.len()).sum::<usize>();
            while !was_known && plans.len() > 1 && (plans.len() > PLANS || ops(plans) > OPS) {
                plans.remove(0);
            }
        });
        (plan, was_known)
    }
}
