"""Still images: one decoder and one interpretation for scans, frames and masks."""
