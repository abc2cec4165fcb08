// Gorm creates rows in a MySQL database, with IDs from a node: gorm NODE_URL DSN.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	idmint "github.com/idmint/idmint/clients/go"
	"github.com/idmint/idmint/clients/go/gormidmint"
)

type Order struct {
	ID     int64  `idmint:"order"`
	Number string `idmint:"receipt"`
	Events []Event
}

// BeforeCreate shows that hooks see the ID.
func (o *Order) BeforeCreate(*gorm.DB) error {
	if o.ID == 0 {
		return errors.New("the hook sees no ID")
	}
	return nil
}

type Base struct {
	ID uint64 `idmint:"event,snowflake"`
}

type Event struct {
	Base
	OrderID int64
}

type Unknown struct {
	ID int64 `idmint:"nothing"`
}

type Narrow struct {
	ID int32 `idmint:"order"`
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	client, err := idmint.New(idmint.Config{URLs: os.Args[1:2], Timeout: 60e9, NodeTimeout: 30e9})
	check(err)
	defer client.Close()
	db, err := gorm.Open(mysql.Open(os.Args[2]), &gorm.Config{Logger: logger.Discard})
	check(err)
	check(db.Use(gormidmint.New(client)))
	check(db.AutoMigrate(&Order{}, &Event{}, &Unknown{}, &Narrow{}))

	first := Order{Events: []Event{{}, {}}}
	check(db.Create(&first).Error)
	check(db.Save(&first).Error)
	check(db.Save(&Order{}).Error)
	check(db.Create([]Order{{}, {ID: 7, Number: "given"}}).Error)
	check(db.CreateInBatches(&[]*Order{{}, {}, {}}, 2).Error)
	check(db.Model(&Order{}).Create(map[string]any{"Number": "from a map"}).Error)
	fmt.Println(first.ID, first.Number)

	if err := db.Create(&Unknown{}).Error; !errors.Is(err, idmint.ErrUnknownTag) {
		log.Fatal("an unknown tag: ", err)
	}
	if err := db.Create(&Narrow{}).Error; err == nil || !strings.Contains(err.Error(), "64-bit") {
		log.Fatal("a narrow field: ", err)
	}
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	if err := db.WithContext(cancelled).Create(&Event{}).Error; !errors.Is(err, context.Canceled) || !errors.Is(err, idmint.ErrStoreUnavailable) {
		log.Fatal("a cancelled context: ", err)
	}
}
