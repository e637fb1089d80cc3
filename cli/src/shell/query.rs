//! Sends a statement to the server, and prints each page as it comes, so that a result of any
//! size takes the memory of one.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use scylla::response::PagingState;
use scylla::statement::{SerialConsistency, Statement};

use super::output::{Format, Printer};
use super::{Shell, ShellError, caret, show};
use crate::client::ClientError;
use crate::{interrupt, terminal};

impl Shell {
    pub(super) fn query(&self, cql: &str) -> Result<(), ShellError> {
        let mut statement = self.statement(cql);
        let mut printer = Printer::new(self.screen.open(), self.format, self.expand);
        let (mut position, mut waited, mut trace) = (PagingState::start(), Duration::ZERO, None);
        loop {
            let began = Instant::now();
            let answer =
                self.client.wait(self.client.session.query_single_page(statement.clone(), (), position));
            let (page, next) = answer.map_err(|error| explain(error, cql))?;
            waited += began.elapsed();
            trace = trace.or(page.tracing_id());
            statement.set_tracing(false);
            page.warnings().for_each(|warning| terminal::tell(format_args!("warning: {warning}")));
            if page.is_rows() {
                printer.page(&page.into_rows_result().map_err(ClientError::answer)?)?;
            }
            match next.into_paging_control_flow() {
                ControlFlow::Continue(next) if printer.wants_more() => position = next,
                _ => break,
            }
        }
        printer.finish(self.timing.then_some(waited))?;
        if interrupt::is_pressed() {
            return Err(ClientError::Cancelled.into());
        }
        match trace.map(|id| show::trace(&self.client, id)) {
            None => {}
            Some(Ok(trace)) if self.format == Format::Table => self.screen.print(&trace)?,
            Some(Ok(trace)) => terminal::tell(trace),
            // The statement itself has worked.
            Some(Err(error)) => terminal::tell(format_args!("warning: {error}")),
        }
        Ok(())
    }

    fn statement(&self, cql: &str) -> Statement {
        let mut statement = Statement::new(cql).with_page_size(self.screen.paging.rows_to_fetch());
        statement.set_consistency(self.level());
        statement.set_serial_consistency(Some(match self.serial_consistency.is_local() {
            true => SerialConsistency::LocalSerial,
            false => SerialConsistency::Serial,
        }));
        statement.set_request_timeout(Some(self.timeout));
        statement.set_tracing(self.tracing);
        statement
    }
}

fn explain(error: ClientError, cql: &str) -> ShellError {
    match error {
        ClientError::Server(message) => match caret::point(cql, &message) {
            Some(caret) => ShellError::Refused { message, caret },
            None => ClientError::Server(message).into(),
        },
        ClientError::Cancelled => ShellError::Cancelled,
        other => other.into(),
    }
}
