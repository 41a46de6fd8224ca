//! Evaluators hold state, so each thread takes one for as long as it asks.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct Pool<T>(Mutex<Vec<Box<T>>>);

impl<T> Pool<T> {
    pub fn of(first: T) -> Self {
        Self(Mutex::new(vec![Box::new(first)]))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Box<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take(&self) -> Option<Box<T>> {
        self.idle().pop()
    }

    pub fn give_back(&self, evaluator: Box<T>) {
        self.idle().push(evaluator);
    }
}
