//! Runs tasks on several threads, and consumes their output in task order, in bounded memory.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// The total weight of the items that may wait for the consumer.
const MAX_QUEUED_WEIGHT: u64 = 10 << 20;
/// More producers than this only wait for the one consumer, and cost memory.
const MAX_PRODUCERS: usize = 4;

/// The consumer has stopped, so the producer should too.
#[derive(Debug, thiserror::Error)]
#[error("the consumer has stopped")]
pub struct Cancelled;

/// Queues an item with its weight, which estimates its memory in bytes.
pub type Sender<'a, T> = &'a dyn Fn(T, u64) -> Result<(), Cancelled>;

/// Calls `produce` for each of `tasks` in parallel. Calls `consume` on the current thread with each item that
/// they send, in the order of `tasks`, so that the result does not depend on timing.
pub fn run_ordered<'t, Task: Sync, T: Send, E>(
    tasks: &'t [Task],
    produce: impl Fn(&'t Task, Sender<T>) + Sync,
    mut consume: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let queues = TaskQueues::new();
    let producer_count = match tasks.len() {
        count @ ..=1 => count,
        count => std::thread::available_parallelism().map_or(1, usize::from).min(MAX_PRODUCERS).min(count),
    };
    std::thread::scope(|scope| {
        let _guard = CancelGuard(&queues);
        for _ in 0..producer_count {
            scope.spawn(|| {
                let panic_guard = CancelGuard(&queues);
                while let Some(index) = queues.start_task(tasks.len()) {
                    produce(&tasks[index], &|item, weight| queues.push_item(index, item, weight));
                    queues.finish_task(index);
                }
                std::mem::forget(panic_guard);
            });
        }
        while let Some(item) = queues.pop_item(tasks.len()) {
            consume(item)?;
        }
        Ok(())
    })
}

struct TaskQueue<T> {
    items: VecDeque<(T, u64)>,
    is_finished: bool,
}

struct State<T> {
    /// A queue for each task that has started and is not fully consumed.
    queues: VecDeque<TaskQueue<T>>,
    /// The index of the task that owns the first queue.
    first_index: usize,
    queued_weight: u64,
    is_cancelled: bool,
}

struct TaskQueues<T> {
    state: Mutex<State<T>>,
    has_changed: Condvar,
}

impl<T> TaskQueues<T> {
    fn new() -> Self {
        let state = State { queues: VecDeque::new(), first_index: 0, queued_weight: 0, is_cancelled: false };
        Self { state: Mutex::new(state), has_changed: Condvar::new() }
    }

    fn lock_state(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the index of the next task, unless all `task_count` have started.
    fn start_task(&self, task_count: usize) -> Option<usize> {
        let mut state = self.lock_state();
        let index = state.first_index + state.queues.len();
        if state.is_cancelled || index == task_count {
            return None;
        }
        state.queues.push_back(TaskQueue { items: VecDeque::new(), is_finished: false });
        Some(index)
    }

    fn finish_task(&self, index: usize) {
        let mut state = self.lock_state();
        let position = index - state.first_index;
        state.queues[position].is_finished = true;
        self.has_changed.notify_all();
    }

    /// Queues `item` for task `index`. Blocks while the queues are full, unless the consumer needs this item.
    fn push_item(&self, index: usize, item: T, weight: u64) -> Result<(), Cancelled> {
        let must_wait = |state: &mut State<T>| {
            let is_next = index == state.first_index && state.queues[0].items.is_empty();
            state.queued_weight + weight > MAX_QUEUED_WEIGHT && !is_next && !state.is_cancelled
        };
        let mut state =
            self.has_changed.wait_while(self.lock_state(), must_wait).unwrap_or_else(PoisonError::into_inner);
        if state.is_cancelled {
            return Err(Cancelled);
        }
        let position = index - state.first_index;
        state.queues[position].items.push_back((item, weight));
        state.queued_weight += weight;
        self.has_changed.notify_all();
        Ok(())
    }

    /// Waits for the next item. Returns `None` once all `task_count` tasks are consumed.
    fn pop_item(&self, task_count: usize) -> Option<T> {
        let mut state = self.lock_state();
        while state.first_index < task_count && !state.is_cancelled {
            if let Some((item, weight)) = state.queues.front_mut().and_then(|queue| queue.items.pop_front()) {
                state.queued_weight -= weight;
                self.has_changed.notify_all();
                return Some(item);
            }
            if state.queues.pop_front_if(|queue| queue.is_finished).is_some() {
                state.first_index += 1;
                self.has_changed.notify_all();
            } else {
                state = self.has_changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
        None
    }
}

/// Wakes every blocked thread when the consumer returns or a producer panics.
struct CancelGuard<'a, T>(&'a TaskQueues<T>);

impl<T> Drop for CancelGuard<'_, T> {
    fn drop(&mut self) {
        self.0.lock_state().is_cancelled = true;
        self.0.has_changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send_numbers(task: &u64, send: Sender<u64>) {
        for number in task * 10..task * 10 + 10 {
            let _ = send(number, number % 7 * (MAX_QUEUED_WEIGHT / 4));
        }
    }

    #[test]
    fn items_arrive_in_task_order_whatever_their_weight() {
        let mut received = Vec::new();
        let result = run_ordered(&Vec::from_iter(0..100), send_numbers, |number| {
            received.push(number);
            Ok::<_, ()>(())
        });
        assert_eq!((result, received), (Ok(()), Vec::from_iter(0..1000)));
    }

    #[test]
    fn consumer_error_stops_blocked_producers() {
        let consume = |number| if number == 25 { Err(number) } else { Ok(()) };
        assert_eq!(run_ordered(&Vec::from_iter(0..100), send_numbers, consume), Err(25));
    }

    #[test]
    #[should_panic(expected = "a scoped thread panicked")]
    fn producer_panic_reaches_caller() {
        let _ = run_ordered(&[0, 1, 2], |task, _| assert_ne!(*task, 1), |()| Ok::<_, ()>(()));
    }
}
