// Gorm creates rows in a MySQL database, with IDs from a node: gorm NODE_URL DSN.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	idmint "github.com/idmint/idmint/clients/go"
	"github.com/idmint/idmint/clients/go/gormidmint"
)

type Order struct {
	ID     int64  `idmint:"order"`
	Number string `idmint:"receipt" gorm:"size:20;unique"`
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
	ID uint64 `idmint:"event, snowflake"`
}

type Event struct {
	Base
	OrderID int64
}

type Note struct {
	gorm.Model `idmint:"event,snowflake"`
}

type Member struct {
	ID    int64  `idmint:"order"`
	Name  string `gorm:"size:20;unique"`
	Cards []Card
}

type Card struct {
	Base
	MemberID int64
}

type Seat struct {
	Hall   int64  `gorm:"primaryKey;autoIncrement:false"`
	Number int64  `gorm:"primaryKey;autoIncrement:false" idmint:"order"`
	Name   string `gorm:"size:20;unique"`
	Price  int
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

func expect(holds bool, claim string, seen any) {
	if !holds {
		log.Fatalf("it is not so that %s: %v", claim, seen)
	}
}

// meetConflicts uses RETURNING if the database has it. GORM then gives a skipped row the next one's key.
func meetConflicts(client *idmint.Client) {
	db, err := gorm.Open(mysql.Open(os.Args[2]), &gorm.Config{Logger: logger.Discard})
	check(err)
	check(db.Use(gormidmint.New(client)))
	check(db.AutoMigrate(&Member{}, &Card{}, &Seat{}))
	old := Member{Name: "old"}
	check(db.Create(&old).Error)

	ignore := db.Clauses(clause.Insert{Modifier: "IGNORE"}).Session(&gorm.Session{})
	members := []Member{{Name: "old"}, {Name: "new"}}
	check(ignore.Create(&members).Error)
	expect(members[0].ID == 0 && members[1].ID == old.ID+2, "a skipped row has no ID", members)
	members = []Member{old, {Name: "after"}}
	check(ignore.Create(&members).Error)
	expect(members[0].ID == old.ID && members[1].ID == old.ID+3, "a row keeps its own key", members)
	members = []Member{{Name: "old"}, {ID: 7, Name: "given"}}
	check(ignore.Create(&members).Error)
	expect(members[0].ID == 0 && members[1].ID == 7, "a given key hides no skipped row", members)
	err = ignore.Create(&[]Member{{Name: "old", Cards: []Card{{}}}, {Name: "last"}}).Error
	expect(strings.Contains(fmt.Sprint(err), "met a conflict"), "no child goes to another row", err)
	check(ignore.Create(&Member{Name: "old", Cards: []Card{}}).Error)
	check(ignore.Omit(clause.Associations).Create(&Member{Name: "old", Cards: []Card{{}}}).Error)

	members = []Member{{Name: "old"}, {Name: "returned"}}
	err = ignore.Clauses(clause.Returning{Columns: []clause.Column{{Name: "id"}, {Name: "name"}}}).Create(&members).Error
	hasReturning := slices.Contains(db.Callback().Create().Clauses, "RETURNING")
	expect(strings.Contains(fmt.Sprint(err), "wrong rows") == hasReturning, "shifted values are an error", err)

	// MySQL counts two for the row that changes and none for the other, as if both were new.
	check(db.Create(&[]Seat{{Hall: 1, Name: "a"}, {Hall: 1, Name: "b"}}).Error)
	seats := []Seat{{Hall: 1, Name: "a", Price: 5}, {Hall: 1, Name: "b"}}
	onKey := clause.OnConflict{Columns: []clause.Column{{Name: "number"}}, DoUpdates: clause.AssignmentColumns([]string{"price"})}
	check(db.Clauses(onKey).Create(&seats).Error)
	expect(seats[0].Number == 0 && seats[1].Number == 0, "a part of a key is taken back too", seats)
}

func main() {
	client, err := idmint.New(idmint.Config{URLs: os.Args[1:2], Timeout: 60e9, NodeTimeout: 30e9})
	check(err)
	defer client.Close()
	// Unlike MariaDB, MySQL has no RETURNING, and GORM then guesses at IDs.
	asMySQL := mysql.Config{DSN: os.Args[2], DisableWithReturning: true}
	db, err := gorm.Open(mysql.New(asMySQL), &gorm.Config{Logger: logger.Discard})
	check(err)
	check(db.Use(gormidmint.New(client)))
	check(db.AutoMigrate(&Order{}, &Event{}, &Note{}, &Unknown{}, &Narrow{}))

	first := Order{Events: []Event{{}, {}}}
	check(db.Create(&first).Error)
	check(db.Save(&first).Error)
	check(db.Save(&Order{}).Error)
	check(db.Create([]Order{{}, {ID: 7, Number: "given"}}).Error)
	check(db.CreateInBatches(&[]*Order{{}, {}, {}}, 2).Error)
	maps := []map[string]any{{"Number": "map a", "ID": 0}, {"Number": "map b"}}
	check(db.Model(&Order{}).Create(maps).Error)
	expect(maps[0]["id"] == first.ID+6 && maps[1]["id"] == first.ID+7, "maps keep their IDs", maps)
	check(db.Select("Number").Create(&Order{Number: "selected"}).Error)

	upsert := db.Clauses(clause.OnConflict{UpdateAll: true}).Session(&gorm.Session{})
	upserted := []Order{{Number: "upserted"}, {Number: "given"}}
	check(upsert.Create(upserted).Error)
	expect(upserted[0].ID == first.ID+9 && upserted[1].ID == 0, "only a new row keeps its ID", upserted)
	err = upsert.Create(&Order{Number: "given", Events: []Event{{}}}).Error
	expect(strings.Contains(fmt.Sprint(err), "met a conflict"), "no child refers to a missing row", err)

	meetConflicts(client)

	var note Note
	check(db.Create(&note).Error)
	expect(note.ID > 1<<60, "gorm.Model gets an ID", note)
	fmt.Println(first.ID, first.Number)

	err = db.Omit("ID").Create(&Order{}).Error
	expect(strings.Contains(fmt.Sprint(err), "omits"), "the database makes no ID", err)
	err = db.Create(&Unknown{}).Error
	expect(errors.Is(err, idmint.ErrUnknownTag), "an unknown tag keeps its code", err)
	err = db.Create(&Narrow{}).Error
	expect(strings.Contains(fmt.Sprint(err), "64-bit"), "a narrow field is refused", err)
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	err = db.WithContext(cancelled).Create(&Event{}).Error
	expect(errors.Is(err, context.Canceled) && errors.Is(err, idmint.ErrStoreUnavailable), "the context is passed on", err)
}
