module lab/gateway

go 1.26.8
