<?php
// As wp-content/db.php, this makes each PHP worker keep its connection from one request to the next.
$wpdb = new class (DB_USER, DB_PASSWORD, DB_NAME, DB_HOST) extends wpdb {
    public function parse_db_host($host)
    {
        $parts = parent::parse_db_host($host);
        $parts[0] = "p:$parts[0]";
        return $parts;
    }
};
