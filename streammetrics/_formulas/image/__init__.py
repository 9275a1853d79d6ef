"""What the image metrics and the SSIM loss share: their input rules and their formulas."""
