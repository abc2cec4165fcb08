module github.com/idmint/idmint/clients/go

go 1.22
