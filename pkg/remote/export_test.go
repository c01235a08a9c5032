package remote

// WithoutMultiplexing makes the Dialer use ssh as it does on Windows.
func (d *Dialer) WithoutMultiplexing() { d.noMultiplexing = true }
