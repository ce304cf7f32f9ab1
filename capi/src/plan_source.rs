//! The three kinds of plan behind one handle, and what each can do.

use std::sync::Arc;

use library::executor::PoolPlan;
use library::native::GraphPlan;
use library::plan::{self, Buffer, Layout, NodeId, Peak, Plan};
use library::{Alloc, Error};

use crate::scope::PoolScope;
use crate::status::{CallResult, Failure, invalid};

#[derive(Debug)]
pub(crate) enum PlanSource {
    /// With the next address to give out.
    Built(Plan, u64),
    Pooled(Box<PoolPlan>, Arc<PoolScope>),
    Read(GraphPlan),
}

fn unchangeable() -> Failure {
    invalid("a plan of a native graph cannot change; change the graph")
}

fn needs_a_pool() -> Failure {
    invalid("this call needs a plan from graphmem_plan_create_in")
}

impl PlanSource {
    pub(crate) fn plan(&self) -> &Plan {
        match self {
            Self::Built(plan, _) => plan,
            Self::Pooled(plan, _) => plan.plan(),
            Self::Read(read) => read.plan(),
        }
    }

    pub(crate) fn scope(&self) -> Option<&Arc<PoolScope>> {
        self.pooled().ok().map(|(_, scope)| scope)
    }

    pub(crate) fn pooled(&self) -> CallResult<(&PoolPlan, &Arc<PoolScope>)> {
        match self {
            Self::Pooled(plan, scope) => Ok((plan, scope)),
            _ => Err(needs_a_pool()),
        }
    }

    pub(crate) fn pooled_mut(&mut self) -> CallResult<&mut PoolPlan> {
        match self {
            Self::Pooled(plan, _) => Ok(plan),
            _ => Err(needs_a_pool()),
        }
    }

    pub(crate) fn try_clone(&self) -> CallResult<Self> {
        match self {
            Self::Built(plan, next) => Ok(Self::Built(plan.fork(), *next)),
            Self::Pooled(plan, scope) => Ok(Self::Pooled(plan.clone(), scope.clone())),
            Self::Read(_) => {
                Err(invalid("a plan of a native graph cannot be cloned; read it again"))
            }
        }
    }

    pub(crate) fn layout(&self) -> CallResult<Layout> {
        match self {
            Self::Pooled(plan, _) => Ok(plan.layout()?),
            _ => Ok(self.plan().layout()?),
        }
    }

    pub(crate) fn peak(&self) -> CallResult<Peak> {
        match self {
            Self::Pooled(plan, _) => Ok(plan.peak()?),
            _ => Ok(self.plan().peak()?),
        }
    }

    /// Makes a change, in whichever of its two forms suits this plan.
    pub(crate) fn edit<T>(
        &mut self,
        built: impl FnOnce(&mut Plan) -> Result<T, plan::Error>,
        pooled: impl FnOnce(&mut PoolPlan) -> library::Result<T>,
    ) -> CallResult<T> {
        match self {
            Self::Built(plan, _) => Ok(built(plan)?),
            Self::Pooled(plan, _) => Ok(pooled(plan)?),
            Self::Read(_) => Err(unchangeable()),
        }
    }

    pub(crate) fn add_alloc(&mut self, before: &[NodeId], alloc: Alloc) -> CallResult<Buffer> {
        match self {
            Self::Built(plan, next) => {
                let mut end = *next;
                let buffer =
                    plan.add_aligned_alloc(before, alloc.size, alloc.alignment, |size| {
                        end = next.checked_add(size).ok_or(plan::Error::OutOfAddresses { size })?;
                        Ok::<_, plan::Error>(*next)
                    })?;
                *next = end;
                alloc.describe(plan, buffer.node)?;
                Ok(buffer)
            }
            Self::Pooled(plan, scope) => scope.calling_back(|| Ok(plan.add_alloc(before, alloc)?)),
            Self::Read(_) => Err(unchangeable()),
        }
    }

    pub(crate) fn add_free_address(
        &mut self,
        before: &[NodeId],
        address: u64,
    ) -> CallResult<NodeId> {
        match self {
            Self::Built(plan, _) => {
                let buffer = plan.buffer_at(address).ok_or(Error::UnknownAddress { address })?;
                Ok(plan.add_free(before, buffer.node)?)
            }
            Self::Pooled(plan, _) => Ok(plan.add_free(before, address)?),
            Self::Read(_) => Err(unchangeable()),
        }
    }
}
