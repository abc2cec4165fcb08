module github.com/idmint/idmint/clients/go/gormidmint

go 1.22

require (
	github.com/idmint/idmint/clients/go v0.1.1
	gorm.io/gorm v1.31.2
)

require (
	github.com/jinzhu/inflection v1.0.0 // indirect
	github.com/jinzhu/now v1.1.5 // indirect
	golang.org/x/text v0.20.0 // indirect
)

replace github.com/idmint/idmint/clients/go => ../
