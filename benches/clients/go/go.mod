module bench

go 1.22

require github.com/idmint/idmint/clients/go v0.1.1

replace github.com/idmint/idmint/clients/go => ../../../clients/go
