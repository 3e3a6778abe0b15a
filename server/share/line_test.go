package share

import (
	"slices"
	"testing"
	"testing/synctest"
)

func TestOneUsersCrowdDoesNotKeepAnotherWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		line, served := NewLine[int](1), make(chan string)
		users := append(slices.Repeat([]string{"ann"}, 100), "bob")
		for _, user := range users {
			go line.Use(user, func(*int) { served <- user })
			synctest.Wait()
		}
		var order []string
		for range users {
			order = append(order, <-served)
		}
		if before := slices.Index(order, "bob"); before != 1 {
			t.Errorf("bob waited for %d of ann's turns", before)
		}
	})
}
