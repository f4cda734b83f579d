//! Refusing a page whose counts the decoder would trust with any amount of memory.

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};

/// Runs of equal values take next to no bytes, so the size of a page does not bound these. Writers stay far below it.
const MOST_PAGE_VALUES: usize = 1 << 26;

pub(super) struct Checked(pub Box<dyn PageReader>);

impl PageReader for Checked {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let most =
            |page: &Page| if page.is_dictionary_page() { 8 * page.buffer().len() } else { MOST_PAGE_VALUES };
        match self.0.get_next_page()? {
            Some(page) if page.num_values() as usize > most(&page) => {
                Err(ParquetError::General(format!("a page claims {} values", page.num_values())))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.0.at_record_boundary()
    }
}

impl Iterator for Checked {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
