// Uses a cluster through go-redis. Takes a port and the directory of the client's PEM files.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/redis/go-redis/v9"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func expect[T any](found, wanted T) {
	if !reflect.DeepEqual(found, wanted) {
		log.Fatalf("expected %#v, and found %#v", wanted, found)
	}
}

func connect(port, credentials string) *redis.Client {
	file := func(name string) string { return filepath.Join(credentials, name) }
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(file("ca.pem"))))
	identity := must(tls.LoadX509KeyPair(file("cert.pem"), file("key.pem")))
	return redis.NewClient(&redis.Options{
		Addr:      "localhost:" + port,
		TLSConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{identity}},
	})
}

func useStrings(ctx context.Context, client *redis.Client) {
	must(client.FlushDB(ctx).Result())
	expect(must(client.SetNX(ctx, "a", 1, 0).Result()), true)
	expect(must(client.SetNX(ctx, "a", 2, 0).Result()), false)
	expect(must(client.IncrBy(ctx, "a", 4).Result()), 5)
	expect(must(client.MGet(ctx, "a", "none").Result()), []any{"5", nil})
	for number := range 30 {
		must(client.Set(ctx, fmt.Sprint("key:", number), number, 0).Result())
	}
	scanned, keys := 0, client.Scan(ctx, 0, "key:?", 0).Iterator()
	for keys.Next(ctx) {
		scanned++
	}
	expect(must(scanned, keys.Err()), 10)
	expect(must(client.Command(ctx).Result())["mset"].StepCount, 2)
	expect(strings.Contains(fmt.Sprint(client.Set(ctx, "brief", 1, 1e10).Err()), "expiry"), true)
	expect[error](client.Get(ctx, "brief").Err(), redis.Nil)
}

func useTransactions(ctx context.Context, client *redis.Client) {
	increment := func(meanwhile func()) error {
		return client.Watch(ctx, func(tx *redis.Tx) error {
			old := must(tx.Get(ctx, "a").Int())
			meanwhile()
			_, err := tx.TxPipelined(ctx, func(writes redis.Pipeliner) error {
				return writes.Set(ctx, "a", old+1, 0).Err()
			})
			return err
		}, "a")
	}
	expect[error](increment(func() { client.Set(ctx, "a", 7, 0) }), redis.TxFailedErr)
	expect(increment(func() {}), nil)
	expect(must(client.Get(ctx, "a").Int()), 8)
}

func main() {
	ctx, port := context.Background(), os.Args[1]
	client := connect(port, os.Args[2])
	useStrings(ctx, client)
	useTransactions(ctx, client)
	must(client.Set(ctx, "finished", "go-redis at "+port, 0).Result())
	expect(client.Close(), nil)
}
