// Command gateway is the internet of the lab's hosts. It passes requests for images on to the registry,
// and serves any other from the directory that has the name of the site.
package main

import (
	"flag"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
)

func main() {
	sites := flag.String("sites", "", "the directory that has a directory for each site")
	registry := flag.String("registry", "", "the address of the registry")
	certificate := flag.String("certificate", "", "the file with the certificate and the key for all names")
	flag.Parse()

	http.Handle("/v2/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: *registry}))
	http.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, filepath.Join(*sites, filepath.Clean("/"+r.Host), r.URL.Path))
	})
	log.Fatal(http.ListenAndServeTLS(":443", *certificate, *certificate, nil))
}
