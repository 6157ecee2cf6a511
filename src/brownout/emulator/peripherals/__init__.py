"""Register-level models, with the names and addresses of Nordic's nrf52840.svd."""
