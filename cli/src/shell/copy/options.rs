//! The options of COPY. One that is not built is refused by name, never ignored.

#[derive(Clone, Debug)]
pub struct CopyOptions {
    /// `None` reads as false, but lets a row of column names be pointed out.
    pub header: Option<bool>,
    pub delimiter: u8,
    pub quote: u8,
    /// `cqlsh` assumes a backslash, which silently eats those of a Windows path.
    pub escape: Option<u8>,
    pub null: String,
    pub decimal_mark: u8,
    /// `None` reads as false, unless the header shows that fields are padded.
    pub trim: Option<bool>,
    pub skip_lines: u64,
    pub skip_rows: u64,
    pub max_rows: u64,
    pub ttl: Option<u64>,
}

impl Default for CopyOptions {
    fn default() -> Self {
        CopyOptions {
            header: None,
            delimiter: b',',
            quote: b'"',
            escape: None,
            null: String::new(),
            decimal_mark: b'.',
            trim: None,
            skip_lines: 0,
            skip_rows: 0,
            max_rows: u64::MAX,
            ttl: None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OptionError {
    #[error(
        "COPY has no option {0}; it has HEADER, DELIMITER, NULL, QUOTE, ESCAPE, DECIMALSEP, TRIM, \
         SKIPLINES, SKIPROWS, MAXROWS and TTL"
    )]
    Unknown(String),
    #[error("{name} must be {expected}, not '{value}'")]
    Value { name: String, expected: &'static str, value: String },
    #[error("DELIMITER, QUOTE and ESCAPE must differ from each other")]
    Clash,
}

impl CopyOptions {
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), OptionError> {
        let name = name.to_ascii_uppercase();
        let not = |expected| OptionError::Value { name: name.clone(), expected, value: value.into() };
        let flag = || value.to_ascii_lowercase().parse::<bool>().map_err(|_| not("true or false"));
        let count = || value.parse::<u64>().map_err(|_| not("a whole number, 0 or more"));
        let character = || match value.as_bytes() {
            br"\t" => Ok(b'\t'),
            &[byte] if !matches!(byte, b'\r' | b'\n') => Ok(byte),
            _ => Err(not("one ASCII character")),
        };
        match &*name {
            "HEADER" => self.header = Some(flag()?),
            "DELIMITER" => self.delimiter = character()?,
            "QUOTE" => self.quote = character()?,
            "ESCAPE" => self.escape = (!value.is_empty()).then(character).transpose()?,
            "NULL" => self.null = value.into(),
            "DECIMALSEP" if matches!(value, "." | ",") => self.decimal_mark = character()?,
            "DECIMALSEP" => return Err(not("'.' or ','")),
            "TRIM" => self.trim = Some(flag()?),
            "SKIPLINES" => self.skip_lines = count()?,
            "SKIPROWS" => self.skip_rows = count()?,
            "MAXROWS" => self.max_rows = if value == "-1" { u64::MAX } else { count()? },
            "TTL" => self.ttl = Some(count()?),
            _ => return Err(OptionError::Unknown(name)),
        }
        Ok(())
    }

    /// To be called once all are set.
    pub fn check(&mut self) -> Result<(), OptionError> {
        // A quote always escapes a quote, so asking for that changes nothing.
        self.escape = self.escape.filter(|&escape| escape != self.quote);
        let clash = self.delimiter == self.quote || self.escape == Some(self.delimiter);
        if clash { Err(OptionError::Clash) } else { Ok(()) }
    }
}
