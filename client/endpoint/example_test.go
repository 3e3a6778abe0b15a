package endpoint_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/rankwatch/rankwatch/client"
	"github.com/rankwatch/rankwatch/client/endpoint"
)

func ExampleResolve() {
	server, err := endpoint.Resolve()
	if errors.Is(err, endpoint.ErrNoServer) {
		log.Fatal("set ", endpoint.ServerVariable)
	} else if err != nil {
		log.Fatal(err)
	}
	job, err := client.New(server).FindJob(context.Background(), "1234")
	fmt.Println(job.Name, err)
}

func ExampleEndpoint() {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"detail": "there is no job 7"}`, http.StatusNotFound)
	}))
	defer site.Close()

	server, err := endpoint.Endpoint{URL: site.URL, Token: "a token"}.Connect()
	if err == nil {
		_, err = client.New(server).Job(context.Background(), 7)
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(refusal.Status, refusal.Detail)
	}
	// Output: 404 there is no job 7
}
